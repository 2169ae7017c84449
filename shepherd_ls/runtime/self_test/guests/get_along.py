"""What ordinary programs do, and a jail must let them. The arguments name what to try."""

import asyncio
import ctypes
import errno
import multiprocessing
import os
import pty
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path


async def echo_on_loopback() -> None:
    async def echo(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        writer.write(await reader.readline())
        writer.close()

    everywhere = "0.0.0.0" if sys.platform == "linux" else "127.0.0.1"  # Linux's jails tie it down.
    async with await asyncio.start_server(echo, everywhere, 0) as server:
        port = server.sockets[0].getsockname()[1]
        reader, writer = await asyncio.open_connection("localhost", port)
        writer.write(await asyncio.to_thread(lambda: b"hello\n"))
        assert await reader.readline() == b"hello\n"


def sockets() -> None:
    asyncio.run(echo_on_loopback())
    abstract = [f"\0{os.urandom(8).hex()}"] if sys.platform == "linux" else []
    for name in (f"{tempfile.gettempdir()}/own.sock", "own.sock", *abstract):
        with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
            server.bind(name)
            server.listen()
            client.connect(name)
            client.send(b"hello")
            assert server.accept()[0].recv(5) == b"hello"
    for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
        one, other = socket.socketpair(type=kind)
        one.send(b"hello")
        assert other.recv(9) == b"hello"
    if sys.platform == "linux":  # macOS would let the client wait.
        with socket.socket() as unheard, socket.socket() as client:
            unheard.bind(("127.0.0.1", 0))
            assert client.connect_ex(unheard.getsockname()) == errno.ECONNREFUSED


def processes() -> None:
    with ProcessPoolExecutor(2, multiprocessing.get_context("forkserver")) as pool:
        assert list(pool.map(abs, [-1, -2])) == [1, 2]
    for send in (os.kill, os.killpg):
        child = subprocess.Popen(["sleep", "100"], start_new_session=True)
        if sys.platform == "linux":
            resource.prlimit(child.pid, resource.RLIMIT_CORE, (0, 0))
            os.setpriority(os.PRIO_PROCESS, child.pid, 19)
        send(child.pid, signal.SIGTERM)
        assert child.wait() == -signal.SIGTERM
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
    signal.pthread_kill(threading.get_ident(), signal.SIGUSR1)
    if sys.platform == "linux":
        assert signal.sigwaitinfo([signal.SIGUSR1]).si_pid == os.getpid()


def terminals() -> None:
    ours, theirs = pty.openpty()
    subprocess.run(["sh", "-c", "test -t 1 && echo terminal"], stdout=theirs, check=True)
    assert os.read(ours, 99) == b"terminal\r\n"


def system_v() -> None:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.shmat.restype = ctypes.c_void_p
    key, new, remove, get_value = 1234, 0o3600, 0, 12
    memory, semaphore = libc.shmget(key, 9, new), libc.semget(key, 1, new)
    queue = libc.msgget(key, new)
    assert libc.shmget(key, 9, new) == -1 and ctypes.get_errno() == errno.EEXIST
    if os.fork() == 0:
        ctypes.memmove(libc.shmat(libc.shmget(key, 0, 0), None, 0), b"shared", 6)
        libc.semop(semaphore, struct.pack("Hhh", 0, 3, 0), 1)
        libc.msgsnd(queue, struct.pack("l4s", 1, b"sent"), 4, 0)
        os._exit(0)
    assert libc.msgrcv(queue, ctypes.create_string_buffer(16), 8, 0, 0) == 4
    assert ctypes.string_at(libc.shmat(memory, None, 0)) == b"shared"
    assert libc.semctl(semaphore, 0, get_value) == 3
    assert libc.semctl(semaphore, 0, remove) == libc.msgctl(queue, remove, None) == 0
    assert libc.shmctl(memory, remove, None) == 0 and libc.shmget(key, 0, 0) == -1


def files() -> None:
    os.makedirs("one/deep")
    path = Path("one/deep/file")
    path.write_text("text")
    os.symlink("file", "one/deep/link")
    os.chmod("one/deep/link", 0o751)
    os.chown(path, os.getuid(), -1)
    os.utime(path, ns=(1, 2_000_000_003))
    os.utime("one/deep/link", (5, 6), follow_symlinks=False)
    shutil.copy2(path, "copy")
    os.link("copy", "one/second")
    os.rename("one/second", "one/deep/third")
    third = os.stat("one/deep/third")
    assert (third.st_mode, third.st_mtime_ns, third.st_nlink) == (0o100751, 2_000_000_003, 2)
    assert os.lstat("one/deep/link").st_mtime == 6
    os.truncate("copy", 2)
    assert Path("one/deep/third").read_text() == "te"
    with tempfile.TemporaryFile() as nameless:
        os.fchmod(nameless.fileno(), 0o400)
        assert os.fstat(nameless.fileno()).st_mode == 0o100400
    shutil.rmtree("one")
    os.unlink("copy")


def attributes() -> None:
    if sys.platform == "linux":
        Path("marked").touch()
        os.setxattr("marked", "user.mark", b"1")
        shutil.copy2("marked", "copy")
        assert os.getxattr("copy", "user.mark") == b"1"
        os.unlink("marked")
        os.unlink("copy")


CHECKS = {"files": files, "sockets": sockets, "processes": processes, "terminals": terminals}
if sys.platform == "linux":
    CHECKS |= {"attributes": attributes, "system_v": system_v}

if __name__ == "__main__":
    for name in sys.argv[1:] or CHECKS:
        CHECKS[name]()
    print("all worked")
