"""Opens links in /tmp, which the broker redirects, and says how each went."""

import ctypes
import os
import struct
import sys


def attempt(path, flags):
    try:
        os.close(os.open(path, flags))
        print("opened")
    except (PermissionError, FileNotFoundError):
        print("refused")


for number, word in enumerate(sys.argv[1:]):  # A path in a command would be translated.
    os.symlink(bytes.fromhex(word), f"{os.environ['TMPDIR']}/{number}")
    attempt(f"/tmp/{number}", os.O_RDONLY)
    attempt(f"/tmp/{number}", os.O_WRONLY | os.O_CREAT)

os.symlink("/proc/self/stat", "/tmp/self")
with open("/tmp/self") as status:
    print("itself" if int(status.read().split()[0]) == os.getpid() else "another")

attempt("/tmp/file", os.O_WRONLY | os.O_CREAT)
# A program's own Landlock rules hold too. These let it write no file.
syscall = ctypes.CDLL(None).syscall
assert syscall(446, syscall(444, struct.pack("Q", 2), ctypes.c_long(8), 0), 0) == 0
attempt("/tmp/file", os.O_WRONLY)
