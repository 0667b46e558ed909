"""A copy of the root, booted by systemd-nspawn, with no network but its own loopback."""

import signal
import subprocess
import time
from pathlib import Path

import psutil

from tests.rehearsals.cache import copy_checkout, need, remove, run, wheels
from tests.rehearsals.root import TORCH, root

USER = "jetson"
CHECKOUT = f"/home/{USER}/gapfarm"
PATIENCE_S = 900


def wait_until(condition, what):
    deadline = time.monotonic() + PATIENCE_S
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(5)


def _nspawn_cgroups():
    """Where it keeps its caller's unit, systemd-nspawn makes these and leaves them behind."""
    names = ("payload", "payload/init.scope", "supervisor")
    return {path for name in names for path in Path("/sys/fs/cgroup").rglob(name)}


class Container:
    """To the scripts, a Jetson with JetPack 6.2. Its user has sudo, a torch and a checkout."""

    def __init__(self, folder):
        self.root = folder / "root"
        self._log = folder / "console.log"
        self._nspawn = None
        self._cgroups_of_others = _nspawn_cgroups()

    def __enter__(self):
        need("systemd-nspawn", "systemd-container")
        try:
            run("cp", "--archive", "--reflink=auto", root(), self.root)
            self._furnish()
            self.boot()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.shut_down()
        remove(self.root)
        for cgroup in sorted(_nspawn_cgroups() - self._cgroups_of_others, reverse=True):
            cgroup.rmdir()

    def _furnish(self):
        release = "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic\n"
        (self.root / "etc/nv_tegra_release").write_text(release)
        (self.root / "etc/hostname").write_text("localhost\n")
        (self.root / "etc/hosts").write_text("127.0.0.1 localhost\n")
        (self.root / "etc/sudoers.d/rehearsal").write_text(f"{USER} ALL=(ALL) NOPASSWD: ALL\n")
        run("chroot", self.root, "groupadd", "--system", "--force", "render")
        run("chroot", self.root, "useradd", "--create-home", USER)
        copy_checkout(self.root / CHECKOUT.lstrip("/"))
        run("chroot", self.root, "chown", "--recursive", f"{USER}:", CHECKOUT)

    def boot(self):
        command = ["systemd-nspawn", "--boot", "--directory", self.root, "--private-network"]
        command += ["--register=no", "--keep-unit", "--console=pipe", "--link-journal=no"]
        command += [f"--bind-ro={wheels()}:/wheels"]
        with self._log.open("a") as log:
            self._nspawn = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        wait_until(self._find_systemd, "systemd listens")
        self.sh("systemctl is-system-running --wait", check=False)

    def _find_systemd(self):
        assert self._nspawn.poll() is None, self._log.read_text()
        for child in psutil.Process(self._nspawn.pid).children():
            if Path(f"/proc/{child.pid}/root/run/dbus/system_bus_socket").exists():
                self._systemd = child.pid
                return child.name() == "systemd"
        return False

    def shut_down(self):
        if self._nspawn:
            self._nspawn.send_signal(signal.SIGTERM)  # It has the container power off in order.
            self._nspawn.wait(PATIENCE_S)
            self._nspawn = None

    def sh(self, script, *, user=USER, check=True, echo=True):
        """As typed at the checkout's root, with torch's venv active."""
        enter = ["nsenter", "--target", str(self._systemd), "--all"]
        start = ["systemd-run", "--quiet", "--wait", "--pipe", "--collect", f"--uid={user}"]
        start += [f"--working-directory={CHECKOUT}"]
        start += [f"--setenv=PATH={TORCH}/bin:/usr/local/bin:/usr/sbin:/usr/bin"]
        # systemd would expand a $ itself.
        shell = ["bash", "-ec", script.replace("$", "$$")]
        if echo:
            print(f"{user}$ {script}", flush=True)
        return run(*enter, *start, *shell, check=check, echo=False, timeout=4 * PATIENCE_S).strip()
