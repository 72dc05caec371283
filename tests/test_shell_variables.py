"""A variable in a `shell` task arrives as its text, wherever it stands. Real shells are the judges."""

import json
import re
import shutil
import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from recorded import arguments_of, inventory

from provision import InputError, Target
from provision.engine.playbook import PlaybookReader
from provision.engine.scope import RunOptions, RunVariables
from provision.tasks import TASKS

SHELLS = [shell for shell in (["dash"], ["bash"], ["bash", "--posix"]) if shutil.which(shell[0])]
pytestmark = pytest.mark.skipif(not SHELLS, reason="needs dash or bash")

# A script, and what it prints. @ is the variable in the one, and its value in the other.
PLACES = [
    ("printf '<%s>' @", "<@>"),
    ("printf '<%s>' a@b @@ @#@", "<a@b><@@><@#@>"),
    ("printf '<%s>' @>&1", "<@>"),
    ('printf \'<%s>\' "@" "it\'s \\"@\\" #@"', '<@><it\'s "@" #@>'),
    ("printf '<%s>' '@' 'a \"$@\\@\\'", '<@><a "$@\\@\\>'),
    ("printf '<%s>' \\' @ \\\" \\@ \"\\@\" \\\\@", "<'><@><\"><@><\\@><\\@>"),
    ("x=@; printf '<%s>' \"$x@\" $#@", "<@@><0@>"),
    ("printf '<%s>' \\\n@ # it's @\nprintf '<%s>' @ \\\n# \"@\n:", "<@><@>"),
    ("cat <<EOF\n@\n\"@\" '@' \\$ $((1 + 1)) # \\@\nEOF", "@\n\"@\" '@' $ 2 # \\@\n"),
    ("cat <<EOF\na\\\nEOF\n'@'\nEOF", "aEOF\n'@'\n"),
    ("cat <<'EOF'\n@\n$HOME `id` \\@ $@ \\\n_END_\nEOF", "@\n$HOME `id` \\@ $@ \\\n_END_\n"),
    ('cat << "E F"\n@\nEOF\nE F', "@\nEOF\n"),
    ("cat <<\\EOF\n$x @\nEOF", "$x @\n"),
    ("cat <<-EOF\n\t@\n\t\ta@\n\tEOF", "@\na@\n"),
    ("cat <<-E'O'F\n\t@\n\t$x\n\tEOF", "@\n$x\n"),
    ("cat <<A && printf '<%s>' @ && cat <<'B' # it's\n'@\nA\n\"@\nB", "'@\n<@>\"@\n"),
    ("cat <<'EOF'\nit's\nEOF\nprintf '<%s>' '<<X' $((1 << 2)) @", "it's\n<<<X><4><@>"),
    ("printf '<%s>' ${no:-@} \"${no:-@}\" ${no-a'@'\"@\"}", "<@><@><a@@>"),
    ('printf \'<%s>\' "${no:-\'@\'}" "${no:-"@"}" "${no:-${no:-@}}"', "<'@'><@><@>"),
    ('x=a@b; printf \'<%s>\' "${x#a@}" "${x%\'@\'b}" "${x%%"@b"}" ${x:+@}', "<b><a><a><@>"),
    ("cat <<EOF\n${no:-@} ${no:-'@'} ${no:-\"@\"}\nEOF", "@ '@' @\n"),
    ("case a@ in b) ;; a@) printf '<%s>' @;; esac", "<@>"),
    ("if :; then case a in (b) ;; a) printf '<%s>' case '@';; esac; fi", "<case><@>"),
    ("f() { (printf '<%s>' \"$1\" @); }; f @", "<@><@>"),
]
# Each runs a script in its own way, and prints what that prints, and a full stop.
WRAPPERS = [
    lambda script: f'printf %s "$(\n{script}\nprintf .)"',
    lambda script: f'y=$( (:)\n{script}\nprintf .); printf %s "$y"',
    lambda script: f'printf %s "${{no:-$(\n{script}\nprintf .)}}"',
    lambda script: f'y=`{escaped(script, "`")}\nprintf . # @`; printf %s "$y"',
    lambda script: 'printf %s "`' + escaped(script, '`"') + '\nprintf .`"',
]
NASTY = [
    *"'\"\\`$\n\t *?#&;|<>(){}[]~!=%é日😀\r\x01\x7f",
    *("\nEOF\n", "EOF", "\n_END_\n", "\n\t", "\\\n", "$(touch ran)", "`touch ran`", "$HOME", "{{ v }}", "-n", "2"),
]
EVERYTHING = "".join(NASTY)
VALUES = st.lists(st.sampled_from(NASTY) | st.characters(exclude_categories=["Cs"], min_codepoint=1), max_size=8)


def escaped(script, marks):
    return "".join(f"\\{mark}" if mark in f"\\{marks}" else mark for mark in script)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("shell")


def change_of(folder, arguments, **variables):
    (folder / "play.yml").write_text(json.dumps([{"hosts": "all", "tasks": [{"shell": arguments}]}]))
    known = RunVariables(inventory(folder, "control_planes: [cp1]"), RunOptions(variables))
    (play,) = PlaybookReader(known, TASKS).read(folder / "play.yml")
    step = play.steps[-1]
    (change,) = step.task(Target("cp1", None, {}, None), **arguments_of(play, step, "cp1", known))
    return change


def run(folder, shell, script, stdin):
    command = [*shell, "-c", f"set -e; export LC_ALL=C\n{script}"]
    return subprocess.run(command, input=stdin.encode(), capture_output=True, cwd=folder, timeout=20)


def check(folder, script, printed, value, shells=SHELLS):
    change = change_of(folder, script.replace("@", "{{ v }}"), v=value)
    for shell in shells:
        done = run(folder, shell, change.script, change.stdin)
        assert (done.stdout.decode(), done.stderr) == (printed.replace("@", value), b""), (shell, change.script)
    assert not (folder / "ran").exists()


@pytest.mark.parametrize(("script", "printed"), PLACES)
@pytest.mark.parametrize("value", ["", "EOF", "*", "2", EVERYTHING], ids=["empty", "EOF", "star", "number", "all"])
def test_a_value_arrives_as_its_text_in_each_place(folder, script, printed, value):
    check(folder, script, printed, value)


@given(
    st.lists(st.sampled_from(PLACES), min_size=1, max_size=3), st.lists(st.sampled_from(WRAPPERS), max_size=3), VALUES
)
@example(PLACES, WRAPPERS[:1], NASTY)
@settings(max_examples=300)
def test_any_value_arrives_as_its_text_however_places_follow_and_hold_each_other(folder, places, wrappers, pieces):
    script, printed = "\n".join(script for script, _ in places), "".join(printed for _, printed in places)
    script = re.sub("(?<!;); ", "\n", script)  # In $(...), bash 5.2 loses a ; that comes after a here-document.
    for wrap in wrappers:
        script, printed = wrap(script), f"{printed}."
    check(folder, script, printed, "".join(pieces))


@pytest.mark.parametrize(
    ("script", "printed"),
    [
        ("cat <<EOF\n$(printf '<%s>' @ '@') `printf '<%s>' @ \"@\"`\nEOF", "<@><@> <@><@>\n"),
        ("cat <<A\n$(cat <<'B'\n$x @.\nB\n)\nA", "$x @.\n"),
        ("cat <<'EOF'\n@\n", "@\n"),
    ],
)
def test_commands_in_a_here_document_and_one_without_an_end(folder, script, printed):
    check(folder, script, printed, EVERYTHING, SHELLS if script.endswith(("EOF", "A")) else SHELLS[:1])


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_what_only_bash_has(folder):
    script = "cat <<<@; x=ab; a=(@ $'\\'' @); printf '<%s>' \"${x/a/@}\" \"${a[2]}\"; cat <(printf %s '@')"
    check(folder, script, "@\n<@b><@>@", EVERYTHING, [["bash"]])


@pytest.mark.parametrize(
    ("script", "value", "printed"),
    [
        ("echo $(( ({{ v }} + 1) * 2 )) >&{{ v }}", 1, "4\n"),
        ("test ~{{ v }}/a = ~root/a && echo ~/{{ v }} | grep -c '^/'", "root", "1\n"),
        ("{{ v | code }} {{ v }}", "echo a; echo", "a\necho a; echo\n"),
        ("echo {{ v | code }}{{ 'a  b' }}{{ v | code }}", "'", "a  b\n"),
        ("printf '<%s>' {% for x in v %}{{ x }} {% endfor %}", ["a b", ""], "<a b><>"),
        ("printf '<%s>' {{ v | quote }}", "it's", "<it's>"),
        ("sh -c 'printf %s {{ v | quote }}'; sh <<EOF\nprintf %s {{ v | quote }}\nEOF", "$(id) '", "$(id) '$(id) '"),
        ("{% set x %}{{ v }}!{% endset %}echo {{ x | upper }}", "a;  b", "A;  B!\n"),
        ("{% macro m(x) %}{{ x }}!{% endmacro %}echo {{ m(v) }}", "a;  b", "a;  b!\n"),
        ("echo {{ (v | code) ~ ';' }} ${#no}", "$(id)", "$(id); 0\n"),
    ],
)
def test_numbers_filters_and_blocks(folder, script, value, printed):
    change = change_of(folder, script, v=value)
    assert {run(folder, shell, change.script, change.stdin).stdout.decode() for shell in SHELLS} == {printed}


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("echo $(( @ ))", "only a whole number"),
        ('echo $(( "@" + ${no:-1} ))', "only a whole number"),
        ("echo $(( ${no:-@} ))", "only a whole number"),
        ("(( @ ))", "only a whole number"),
        ("echo $[@]", "only a whole number"),
        ("echo ${x:@} ", "only a whole number"),
        ("echo ${x[@]}", "only a whole number"),
        ('echo >&"@"', "only a whole number"),
        ("echo ~@", "only a user's name"),
        ('echo "$@"', "right after \\$"),
        ("echo ${x@}", "name of a shell variable"),
        ("echo $'@'", r"in \$'...'"),
        ("cat <<@\nx\n", "ends a here-document"),
        ("cat <<EOF\n${x#@}\nEOF", "pattern in a here-document"),
        ("echo '@", "is not closed"),
        ('echo "$(echo @"', "is not closed"),
        ("x=$(cat <<EOF)\n@\nEOF", "is not closed"),
        ("{% filter upper %}echo @{% endfilter %}", "filter"),
        ("{% macro m() %}@{{ caller() }}{% endmacro %}{% call m() %}{% endcall %}", "call"),
        ("echo {{ 'a\\x00' }}", "NUL"),
        ("echo {{ 'a\\x00' | code }}", "NUL"),
    ],
)
def test_a_place_that_cannot_be_made_safe_is_refused(folder, script, why):
    with pytest.raises(InputError, match=f"line 1: shell, for cp1: .*{why}"):
        change_of(folder, script.replace("@", "{{ v }}"), v="a[$(id)]")


def test_the_guard_and_the_input_get_their_own_text(folder):
    arguments = {"cmd": "printf %s '{{ a }}'; cat", "unless": 'test "{{ b }}" = "$(cat)"', "stdin": "{{ b }}"}
    change = change_of(folder, arguments, a="it's", b="$(id)\n'")
    assert run(folder, SHELLS[0], change.script, change.stdin).stdout == b"it's$(id)\n'"
    assert run(folder, SHELLS[0], change.unless, change.stdin).returncode == 0
    assert run(folder, SHELLS[0], change.unless, f"{change.stdin}more").returncode == 1


def test_a_script_does_not_run_without_the_whole_of_its_values(folder):
    change = change_of(folder, "echo /srv/{{ v }}", v="old")
    for shell in SHELLS:
        done = run(folder, shell, change.script, change.stdin[:-2])
        assert (done.returncode, done.stdout) == (1, b"")


def test_the_summary_shows_values_and_the_logged_script_does_not(folder):
    change = change_of(folder, 'get {{ a }} "{{ a }}" https://me:{{ b }}@example.test\n:', a="a b", b="hunter2!")
    assert change.summary == "get 'a b' \"a b\" https://***@example.test ..."
    assert "hunter2" not in change.script


def test_a_script_without_variables_is_left_as_it_is(folder):
    change = change_of(folder, {"cmd": "echo 'not closed"})
    assert (change.script, change.stdin) == ("echo 'not closed", "")


@pytest.mark.parametrize(("sent", "printed"), [("ä\nb\n", "ä\nb\n"), ("ä\n", "")])
def test_a_script_does_not_run_on_a_part_of_its_input(folder, sent, printed):
    change = change_of(folder, {"cmd": "cat", "stdin": "ä\nb\n"})
    done = subprocess.run(["sh", "-ec", change.script], input=sent, capture_output=True, encoding="utf-8")
    assert (done.stdout, done.returncode == 0) == (printed, sent == change.stdin)
