import os
import subprocess
import sys

import pytest

PRELUDE = """
import os, resource, threading
from vdp_control.control.host import RealTime
"""


def run(code):
    return subprocess.run([sys.executable, "-c", PRELUDE + code], capture_output=True, text=True)


def test_pins_threads_that_are_already_running():
    core = max(os.sched_getaffinity(0))
    result = run(f"""
thread = threading.Thread(target=threading.Event().wait, daemon=True)
thread.start()
RealTime(cpus={core}).apply()
print(os.sched_getaffinity(thread.native_id))
""")
    assert result.stdout.strip() == str({core})


@pytest.mark.parametrize(
    ("setting", "advice"), [("priority=50", "LimitRTPRIO=50"), ("lock_memory=True", "LimitMEMLOCK")]
)
def test_says_how_to_permit_what_is_refused(setting, advice):
    result = run(f"""
settings = RealTime({setting})
for limit in (resource.RLIMIT_RTPRIO, resource.RLIMIT_MEMLOCK):
    resource.setrlimit(limit, (0, 0))
if os.getuid() == 0:
    os.setuid(65534)
settings.apply()
""")
    assert "RunError" in result.stderr
    assert advice in result.stderr.splitlines()[-1]


def test_takes_a_core_that_it_did_not_inherit_as_one_that_is_isolated():
    first, *others = sorted(os.sched_getaffinity(0))
    if not others:
        pytest.skip("needs two cores")
    result = run(f"""
os.sched_setaffinity(0, [{first}])
RealTime(cpus={others[0]}).apply()
print(os.sched_getaffinity(0))
""")
    assert result.stdout.strip() == str({others[0]})


@pytest.mark.parametrize("beside", [[], [min(os.sched_getaffinity(0))]])
def test_refuses_a_core_that_cannot_be_had_and_stays_where_it_was(beside):
    result = run(f"""
try:
    RealTime(cpus={[*beside, 8191]}).apply()
finally:
    print(os.sched_getaffinity(0) == {os.sched_getaffinity(0)})
""")
    assert "may not use [8191]" in result.stderr.splitlines()[-1]
    assert result.stdout.strip() == "True"
