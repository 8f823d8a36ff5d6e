"""The library and its plugins, given as arguments, import nothing that exits, aborts or prints."""

import re
import subprocess
import sys

FORBIDDEN = re.compile(
    r"abort|_?[eE]xit|quick_exit|pthread_exit|__assert.*|raise|kill|v?(err|warn)x?|error(_at_line)?"
    r"|std(in|out|err)|v?[fd]?w?printf|f?put(s|c|char)|fwrite|perror|psignal|v?syslog"
    r"|signal|sigaction|(__cxa_)?atexit|setlocale|(set|put|unset)env|f?chdir|umask|s?rand|strtok"
    r"|v?fork|system|popen|socket"
    # These follow the host's locale.
    r"|strto[df]|atof|.*scanf|strn?case(cmp|str)|strcoll|to(lower|upper)|__ctype_.*_loc|strftime"
)


def imports(path):
    listing = subprocess.check_output(["nm", "-D", "--undefined-only", "-j", path], text=True)
    # With _FORTIFY_SOURCE, printf is __printf_chk.
    return {re.sub(r"^__(.*)_chk$", r"\1", line.split("@")[0]) for line in listing.split()}


if __name__ == "__main__":
    assert len(sys.argv) > 3
    assert FORBIDDEN.fullmatch("abort") and "malloc" in imports(sys.argv[1])
    found = [
        (path, name) for path in sys.argv[1:] for name in imports(path) if FORBIDDEN.fullmatch(name)
    ]
    assert not found, found
