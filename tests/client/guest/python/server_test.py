"""Deposits of a host that names a server."""

import json
import re

from installed import CUBIND, Installed

REPLACE = """import _cubind_deposits as deposits, sys
request = deposits.Request("tuning", "choice", "any")
if sys.argv[1:]:
    request.put(b"", {"best": sys.argv[1].encode()}, 1.0, replace=True)
print(request.find(b"")["best"].decode())
"""


class HostFirst(Installed):
    def setUp(self):
        super().setUp()
        (self.folder / "tokens").write_text("right\n")
        flags = ("--listen", "tcp://127.0.0.1:0", "--deposit-token-file", "tokens")
        flags += ("--max-file-size", "1KiB", "--workers", "1", "--cache-dir", "server")
        self.server = self.start(CUBIND, "serve", *flags)
        while not (address := re.search(r"127\.0\.0\.1:[1-9]\d*", self.server.stderr.readline())):
            self.assertIsNone(self.server.poll())
        self.client = {"CUBIND_SERVER": address[0]}
        self.depositor = {"CUBIND_TOKEN": "right", **self.client}

    def names_in(self, folder):
        out, _ = self.finish(CUBIND, "list", "--json", CUBIND_CACHE_DIR=str(self.folder / folder))
        return sorted(entry["name"] for entry in json.loads(out)["entries"])

    def test_what_the_server_does_not_take_is_kept_on_the_host(self):
        self.finish(*self.asking("mine:taken"), **self.depositor)
        self.assertFalse((self.folder / "cache/db").exists())
        large = "mine:" + "large" * 3
        self.finish(*self.asking(large), **self.depositor)
        for made in "made refused\n", "":
            words = self.asking("mine:taken", "mine:refused", large, flags=("--summary",))
            out, err = self.finish(*words, **self.client)
            self.assertEqual(out, made)
            self.assertIn(" 0 passed through", err)
        self.assertEqual(self.names_in("server"), ["taken"])
        self.assertEqual(self.names_in("cache"), ["large" * 3, "refused"])

    def test_a_pack_serves_also_after_the_server_was_found_to_be_down(self):
        self.finish(*self.asking("mine:packed"))
        self.finish(CUBIND, "export", "a.pack")
        self.finish(CUBIND, "clear")
        self.server.kill()
        words = self.asking("mine:new", "mine:packed", flags=("--report", "report.json"))
        self.assertEqual(self.finish(*words, CUBIND_PACKS="a.pack", **self.client)[0], "made new\n")
        self.assertEqual(self.counts(), (1, 0, 1))
        self.assertGreaterEqual(self.report()["seconds_saved"], 0.02)

    def test_a_replaced_result_is_replaced_on_the_host_too(self):
        choose = (CUBIND, "run", "--", self.python, "-c", REPLACE)
        self.finish(*choose, "old")
        self.assertEqual(self.finish(*choose, "new", **self.depositor)[0], "new\n")
        self.assertEqual(self.finish(*choose, "own", **self.client)[0], "own\n")
        self.finish(CUBIND, "clear")
        self.assertEqual(self.finish(*choose, **self.client)[0], "new\n")
