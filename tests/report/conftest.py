import pytest
from report.audits import HOSTILE, everything

from recaudit import report


@pytest.fixture(scope="session")
def hostile_page(tmp_path_factory):
    """A report with every section, in which each piece of outside text tries to be more than text."""
    return report.write_report(everything(HOSTILE), tmp_path_factory.mktemp("report"))
