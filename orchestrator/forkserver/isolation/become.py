"""A script that gives up its privileges, and then becomes a team's Python. Its plan arrives on stdin.

It runs with `-I -S`, and touches nothing of the team's until it has the team's user. Its last line says what failed.
"""

import ctypes
import marshal
import os
import sys

_CAPABILITY_VERSION_3 = 0x20080522


def change_user(uid: int, gid: int, groups: tuple[int, ...]) -> None:
    os.setgroups(groups)
    os.setresgid(gid, gid, gid)
    os.setresuid(uid, uid, uid)


def drop_capabilities() -> None:
    """Ambient capabilities would survive a change between two ordinary users, and the exec too."""
    header, nothing = (ctypes.c_uint32 * 2)(_CAPABILITY_VERSION_3, 0), (ctypes.c_uint32 * 6)()
    if ctypes.CDLL(None, use_errno=True).capset(header, nothing):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def read_variables(path: str) -> dict[str, str]:
    """The format is that of Docker's `--env-file`: all that follows the first `=` is the value."""
    found = {}
    with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if line.strip() and not line.lstrip().startswith("#"):
                name, equals, value = line.lstrip().rstrip("\n").partition("=")
                if not equals or name.split() != [name] or "\0" in line:
                    sys.exit(f"has an env_file, {path}, whose line {number} is not NAME=value")
                found[name] = value
    return found


def main() -> None:
    command, variables, account, env_file, umask = marshal.load(sys.stdin.buffer)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    step = "cannot give up orch's privileges"
    try:
        if account:
            change_user(*account)
        if os.geteuid() and sys.platform == "linux":
            drop_capabilities()
        if account:
            os.chdir(variables["HOME"] if os.access(variables["HOME"], os.X_OK) else "/")
        if umask is not None:
            os.umask(umask)
        step = f"cannot enter {variables['ORCH_HOME']}"
        os.stat(os.path.join(variables["ORCH_HOME"], "."))
        step = f"cannot read its env_file {env_file}"
        own = read_variables(env_file) if env_file else {}
        step = f"cannot run {command[0]}"
        os.execve(command[0], command, variables | own)
    except OSError as error:
        sys.exit(f"{step} ({error.strerror})")


if __name__ == "__main__":
    main()
