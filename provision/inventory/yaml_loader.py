"""PyYAML's loader, taught about the white space that people leave in files."""

import re

import yaml

from provision.inventory.text_file import NO_BREAK_SPACE
from provision.inventory.yaml_limits import Tally


class Loader(yaml.SafeLoader):
    def __init__(self, text: str, tally: Tally) -> None:
        super().__init__(text)
        self._text = text
        self._tally = tally
        indents = re.finditer(r"(?m)^[ \t]+(?=[^\s#])", text)
        self._indentation = {index for indent in indents for index in range(*indent.span())}

    def get_event(self) -> yaml.Event:
        """libyaml, which counted first, gives up at some of the white space that is allowed here."""
        event: yaml.Event = super().get_event()  # type: ignore[no-untyped-call]
        self._tally.count(event)
        return event

    def peek(self, index: int = 0) -> str:
        """YAML forbids a tab only as indentation, but PyYAML nearly everywhere. Values keep theirs."""
        character: str = super().peek(index)
        if character == "\t" and (self.flow_level or self.index + index not in self._indentation):
            return " "
        return character

    def scan_plain(self) -> yaml.ScalarToken:
        """A no-break space is a letter to YAML. Between two words it may be meant; elsewhere it is not."""
        start = self.get_mark()
        token: yaml.ScalarToken = super().scan_plain()
        written = self._text[start.index : token.end_mark.index]
        if found := re.search(r"(?m)(^ *-?|:)\xa0|\xa0(#|$)", written):
            start.line += written.count("\n", 0, found.start())
            raise yaml.MarkedYAMLError(problem=NO_BREAK_SPACE, problem_mark=start)
        return token
