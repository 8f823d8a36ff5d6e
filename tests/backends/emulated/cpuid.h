/* Stands in for the compiler's header, so that the CPU seems to have every feature. */
#define __builtin_cpu_supports(feature) 1
#define __get_cpuid_count(leaf, subleaf, a, b, c, d) (*(a) = *(b) = ~0U)
#define bit_AVXVNNI (1 << 4)
