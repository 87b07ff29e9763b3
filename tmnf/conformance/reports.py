"""This module formats a suite's results for scripts and for CI servers."""

from collections.abc import Sequence
from xml.etree import ElementTree

import msgspec

from tmnf.conformance.verdicts import Result


def failure_count(results: Sequence[Result]) -> int:
    return sum(result.verdict != "pass" for result in results)


def as_json(results: Sequence[Result]) -> str:
    failed = failure_count(results)
    report = {"passed": len(results) - failed, "failed": failed, "streams": results}
    return msgspec.json.format(msgspec.json.encode(report)).decode()


def as_junit(results: Sequence[Result]) -> bytes:
    """Format the results as JUnit XML, in which wrong output is a failure, and a crash or timeout is an error."""
    suite = ElementTree.Element("testsuite", name="tmnf-conformance", tests=str(len(results)))
    for result in results:
        case = ElementTree.SubElement(suite, "testcase", classname="tmnf", name=result.stream, time=str(result.seconds))
        if result.verdict != "pass":
            kind = "error" if result.verdict in ("crash", "timeout") else "failure"
            ElementTree.SubElement(case, kind, type=result.verdict, message=result.detail)
    for kind in ("failure", "error"):
        suite.set(f"{kind}s", str(len(suite.findall(f"*/{kind}"))))
    ElementTree.indent(suite)
    document: bytes = ElementTree.tostring(suite, "utf-8", xml_declaration=True)
    return document + b"\n"
