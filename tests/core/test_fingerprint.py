from garage_lite.core.fingerprint import fingerprint


def defined(source, **script_globals):
    exec(source, script_globals)
    return fingerprint(script_globals["build"])


def test_a_function_changes_with_the_globals_that_it_reads_and_no_others():
    reads, assigns = "def build(self): self.x = width", "def build(self): self.width = 1"
    assert defined(reads, width=1) != defined(reads, width=2)
    assert defined(assigns, width=1) == defined(assigns, width=2)
