"""Real programs that have paths of their own, or ask the kernel for more than files."""

import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs the broker")
JAVA = """
import java.net.*;
import java.nio.file.*;

class Main {
    public static void main(String[] words) throws Exception {
        Files.writeString(Files.createTempFile("made", ".txt"), "temporary\\n");
        Files.writeString(Path.of(System.getProperty("user.home"), ".made"), "at home\\n");
        System.out.println(System.getProperty("mine"));
        System.out.println(NetworkInterface.networkInterfaces().anyMatch(
            each -> each.inetAddresses().anyMatch(address -> address.isLoopbackAddress())));
        DatagramSocket own = new DatagramSocket();  // Gradle does not start without one.
        try {
            InetAddress here = InetAddress.getLoopbackAddress();
            own.send(new DatagramPacket(new byte[1], 1, here, own.getLocalPort()));
        } catch (SocketException refusal) {
            System.out.println("not sent");
        }
    }
}
"""
LISTS = """
cmake_minimum_required(VERSION 3.20)
project(app C)
enable_testing()
add_subdirectory(words)
add_executable(app main.c)
target_link_libraries(app words)
target_compile_definitions(app PRIVATE DIR="/tmp/upload")
add_test(NAME app COMMAND app)
"""
MAIN = """
#include <stdio.h>
#include "words.h"
int main() { printf("%s, %s, %zu\\n", words(), WHO, sizeof DIR - 1); }
"""


def test_java_has_a_temporary_folder_a_home_interfaces_and_a_mute_datagram_socket(developer):
    developer.needs("java")
    developer.writes({"Main.java": JAVA})
    developer.has({".config/shepherd-ls/config.toml": 'env = {JAVA_TOOL_OPTIONS = "-Dmine=kept"}'})
    developer.backends = ("clone",)  # Elsewhere its home is the account's, not this scratch one.
    printed = developer.inside("java Main.java; cat /tmp/made*.txt ~/.made")
    assert printed["clone"].endswith("\nkept\ntrue\nnot sent\ntemporary\nat home\n")


@pytest.mark.long
def test_postgresql_makes_a_database_and_serves_it(developer):
    developer.needs("initdb", "pg_ctl", "psql")
    printed = developer.inside("""
        initdb --no-sync -A trust -U me -D /tmp/db >/tmp/log
        pg_ctl -D /tmp/db -o "-k /tmp -h ''" -l /tmp/log start >/dev/null || cat /tmp/log
        psql -h /tmp -U me -Atc 'select 6 * 7' postgres
        pg_ctl -D /tmp/db -m immediate stop >/dev/null
    """)
    assert set(printed.values()) == {"42\n"}


@pytest.mark.long
@pytest.mark.parametrize("ignored", ["build/\n", "nothing\n"], ids=["ignored", "not-ignored"])
def test_a_cmake_build_from_outside_follows_the_runs_edits(developer, ignored):
    developer.needs("cmake", "ctest", "make", "cc")
    library = "add_library(words SHARED words.c)\ntarget_include_directories(words PUBLIC .)\n"
    developer.writes({"CMakeLists.txt": LISTS, "main.c": MAIN, ".gitignore": ignored})
    developer.writes({"words/CMakeLists.txt": library})
    developer.writes({"words/words.h": '#define WHO "user"\nconst char *words(void);\n'})
    developer.writes({"words/words.c": 'const char *words(void) { return "hello"; }\n'})
    developer.outside("cmake -B build; cmake --build build")
    printed = developer.inside("""
        cmake --build build; ctest --test-dir build -V
        sed -i s/user/agent/ words/words.h; cmake --build build; build/app
    """)
    for output in printed.values():
        assert "hello, user, 11" in output and output.endswith("hello, agent, 11\n"), output
        assert output.count("Building C object") == 1, output


def test_make_sees_the_runs_edit_to_a_header_that_it_knows_by_absolute_path(developer):
    developer.needs("make", "cc")
    rules = "out/app: main.c\n\tmkdir -p out; cc -MMD -I$(CURDIR)/in $< -o $@\n-include out/app.d\n"
    main = '#include <stdio.h>\n#include "who.h"\nint main() { puts(WHO); }\n'
    developer.writes({"Makefile": rules, "main.c": main, "in/who.h": '#define WHO "user"\n'})
    developer.writes({".gitignore": "out\n"})
    developer.outside("make")
    printed = developer.inside("make -q; sed -i s/user/agent/ in/who.h; make -s; out/app")
    assert set(printed.values()) == {"agent\n"}
