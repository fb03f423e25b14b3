"""Fails if CTest's JUnit report has a test that was skipped for a reason which CI does not allow."""

import sys
from xml.etree import ElementTree

# What a test says as it skips, and why CI lets that pass.
ALLOWED = {
    "this machine has no GPU": "CI has none",
    "CUBIND_TEST_TOOLKIT names no other toolkit": "scripts/cuda-versions runs that test",
    "this NVRTC has no": "the oldest CUDA lacks precompiled headers and the newest targets",
    "this NVRTC does not know sm_100": "likewise",
    "the toolkit is not CUDA 13.0.88": "the stored results are that release's",
    "toolkits are the same": "scripts/cuda-versions can make the second toolkit the first",
    "this kernel has no": "a host's kernel may lack Landlock, OverlayFS or unique mount ids",
    "this user cannot mount an image": "a container may lack loop devices",
    "cannot limit a control group": "a container's groups may be read-only",
    "to mount with FUSE": "a container may lack /dev/fuse",
    "cannot listen on port 443": "only root may, and only if nothing else does",
}

refused = [
    case.get("name")
    for case in ElementTree.parse(sys.argv[1]).iter("testcase")
    for output in [case.findtext("system-out", "")]
    if case.find("skipped") is not None or "\nOK (skipped" in output
    if not any(reason in output for reason in ALLOWED)
]
if refused:
    sys.exit(f"skipped for a reason that {sys.argv[0]} does not list: {', '.join(refused)}")
