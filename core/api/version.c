#include <omni/omni.h>

const char *omni_version(void)
{
    return OM_VERSION;
}
