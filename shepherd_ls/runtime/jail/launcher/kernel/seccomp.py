"""Compiling and loading seccomp filters."""

from __future__ import annotations

import ctypes
import errno
import os
import struct
from collections.abc import Iterable

from shepherd_ls.runtime.jail.launcher.kernel import linux

ALLOW, BROKER = 0x7FFF0000, 0x7FC00000
LISTENED = 8
UNINTERRUPTED = 32
"""Once the broker has a call, no signal restarts it, which would have it carried out twice."""

Test = tuple[int, int, int]
"""An argument's index, a mask, and what the argument's masked low word must equal."""
Rule = tuple[str, int, *tuple[Test, ...]]
"""A call, its fate, and the tests that must all hold. The first rule that fits decides."""

# Each call's number on x86-64, and on the architectures that share the generic table.
# fmt: off
CALLS: dict[str, tuple[int, int | None]] = {
    "chmod": (90, None), "fchmod": (91, 52), "fchmodat": (268, 53), "fchmodat2": (452, 452),
    "chown": (92, None), "lchown": (94, None), "fchown": (93, 55), "fchownat": (260, 54),
    "utime": (132, None), "utimes": (235, None), "futimesat": (261, None), "utimensat": (280, 88),
    "setxattr": (188, 5), "lsetxattr": (189, 6), "fsetxattr": (190, 7),
    "removexattr": (197, 14), "lremovexattr": (198, 15), "fremovexattr": (199, 16),
    "unlink": (87, None), "rmdir": (84, None), "unlinkat": (263, 35),
    "rename": (82, None), "renameat": (264, 38), "renameat2": (316, 276),
    "link": (86, None), "linkat": (265, 37),
    "socket": (41, 198), "socketpair": (53, 199), "connect": (42, 203),
    "sendto": (44, 206), "sendmsg": (46, 211), "sendmmsg": (307, 269),
    "kill": (62, 129), "tkill": (200, 130), "tgkill": (234, 131), "pidfd_send_signal": (424, 424),
    "rt_sigqueueinfo": (129, 138), "rt_tgsigqueueinfo": (297, 240),
    "prlimit64": (302, 261), "setpriority": (141, 140), "ioprio_set": (251, 30),
    "sched_setaffinity": (203, 122), "sched_setscheduler": (144, 119),
    "sched_setparam": (142, 118), "sched_setattr": (314, 274),
    "ioctl": (16, 29), "fcntl": (72, 25), "seccomp": (317, 277),
    "clone": (56, 220), "clone3": (435, 435), "unshare": (272, 97), "setns": (308, 268),
    "shmget": (29, 194), "shmat": (30, 196), "shmctl": (31, 195),
    "semget": (64, 190), "semop": (65, 193), "semtimedop": (220, 192), "semctl": (66, 191),
    "msgget": (68, 186), "msgsnd": (69, 189), "msgrcv": (70, 188), "msgctl": (71, 187),
    "mq_open": (240, 180), "mq_unlink": (241, 181),
    "add_key": (248, 217), "request_key": (249, 218), "keyctl": (250, 219),
    "io_uring_setup": (425, 425), "io_uring_enter": (426, 426), "io_uring_register": (427, 427),
    "bpf": (321, 280), "perf_event_open": (298, 241), "userfaultfd": (323, 282),
    "syslog": (103, 116), "fanotify_init": (300, 262), "open_by_handle_at": (304, 265),
    "process_vm_readv": (310, 270), "process_vm_writev": (311, 271),
    "ptrace": (101, 117), "getsockopt": (55, 209), "setsockopt": (54, 208),
    "open": (2, None), "creat": (85, None), "openat": (257, 56), "openat2": (437, 437),
    "stat": (4, None), "lstat": (6, None), "newfstatat": (262, 79), "statx": (332, 291),
    "access": (21, None), "faccessat": (269, 48), "faccessat2": (439, 439),
    "readlink": (89, None), "readlinkat": (267, 78), "symlink": (88, None), "symlinkat": (266, 36),
    "mkdir": (83, None), "mkdirat": (258, 34), "mknod": (133, None), "mknodat": (259, 33),
    "getxattr": (191, 8), "lgetxattr": (192, 9), "listxattr": (194, 11), "llistxattr": (195, 12),
    "getcwd": (79, 17), "fstatfs": (138, 44), "landlock_restrict_self": (446, 446),
    "execve": (59, 221), "execveat": (322, 281), "chdir": (80, 49), "truncate": (76, 45),
    "statfs": (137, 43), "inotify_add_watch": (254, 27), "bind": (49, 200),
}
# fmt: on
_NEWEST = 462
"""Later calls answer ENOSYS: some change files in new ways, and the rest are not yet judged."""

_MACHINES = {"x86_64": (0xC000003E, 0), "aarch64": (0xC00000B7, 1), "riscv64": (0xC00000F3, 1)}
_ARCHITECTURE, _COLUMN = _MACHINES.get(os.uname().machine, (0, 0))
SUPPORTED = bool(_ARCHITECTURE) and struct.calcsize("P") == 8
NUMBERS = {name: number for name, row in CALLS.items() if (number := row[_COLUMN]) is not None}

_LOAD, _AND, _IF_EQUAL, _IF_ABOVE, _RETURN = 0x20, 0x54, 0x15, 0x25, 0x06
_SET_FILTER = 1


def fail(code: int) -> int:
    return 0x00050000 | code


def equals(index: int, value: int, mask: int = 0xFFFFFFFF) -> Test:
    return index, mask, value


def assemble(rules: Iterable[Rule]) -> bytes:
    """A call that no rule fits is allowed. Calls of another architecture never are."""
    absent = (_RETURN, 0, 0, fail(errno.ENOSYS))
    code = [(_LOAD, 0, 0, 4), (_IF_EQUAL, 1, 0, _ARCHITECTURE), absent]
    code += [(_LOAD, 0, 0, 0), (_IF_ABOVE, 0, 1, _NEWEST), absent]  # That covers x32 too.
    blocks: dict[str, list[tuple[int, int, int, int]]] = {}
    for rule in rules:
        steps = [(_RETURN, 0, 0, rule[1])]
        for index, mask, value in rule[2:]:
            test = (_IF_EQUAL, 0, len(steps), value)
            steps[:0] = [(_LOAD, 0, 0, 16 + 8 * index), (_AND, 0, 0, mask), test]
        blocks.setdefault(rule[0], []).extend(steps)
    allowed = (_RETURN, 0, 0, ALLOW)
    for name, block in blocks.items():
        if (number := CALLS[name][_COLUMN]) is not None:
            code += [(_IF_EQUAL, 0, len(block) + 1, number), *block, allowed]
    return b"".join(struct.pack("HBBI", *step) for step in (*code, allowed))


def load(program: bytes, flags: int = 0) -> int:
    """Bind this thread and its children. With `LISTENED`, returns where the calls arrive."""
    code = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(code))
    return linux.syscall("seccomp", NUMBERS["seccomp"], _SET_FILTER, flags, header)
