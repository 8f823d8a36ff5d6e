"""An installation of the build, staged in a test's folder."""

import subprocess

from harness import BUILD, Case


def output(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


class Staged(Case):
    def install(self):
        """Stages it where the shell, pkg-config and the dynamic linker find it, and nothing else."""
        stage = self.folder / "stage"
        output("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", stage)
        self.env |= {
            "PATH": f"{next(stage.rglob('bin/omni')).parent}:{self.env['PATH']}",
            "LD_LIBRARY_PATH": str(next(stage.rglob("libomni.so")).parent),
            "PKG_CONFIG_LIBDIR": str(next(stage.rglob("omni.pc")).parent),
            "PKG_CONFIG_SYSROOT_DIR": str(stage),
        }
        return stage

    def shell(self, line, *arguments):
        return output("bash", "-ec", line, "bash", *arguments, env=self.env, cwd=self.folder)
