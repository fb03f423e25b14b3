"""What cubind_add_fragments makes of a matrix when a project is configured."""

import codecs
import re

from workspace import Workspace

PROJECT = """cmake_minimum_required(VERSION 3.25)
project(author LANGUAGES CXX)
find_package(cubind REQUIRED)
cubind_add_fragments(pieces NAME Sum NAMESPACE lib SOURCE sum.cu {arguments})
"""
FROM_FILE = 'PARAMETERS "typename T" "int N" MATRIX_FILE "größen 1.json"'
PLAIN = '{\n  "T": ["float", "unsigned int"],\n  "N": [1, 20]\n}\n'
PLAIN_NAMES = {f"lib::Sum<{t}, {n}>" for t in ("float", "unsigned int") for n in (1, 20)}


class MatrixTest(Workspace):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.prefix = cls.install()
        cls.project = cls.folder / "project"
        cls.project.mkdir()
        cls.generated = cls.project / "build/pieces.cubind"

    def try_matrix(self, matrix, arguments=FROM_FILE, source=b"\n"):
        data = matrix if isinstance(matrix, bytes) else matrix.encode()
        (self.project / "größen 1.json").write_bytes(data)
        (self.project / "sum.cu").write_bytes(source)
        (self.project / "CMakeLists.txt").write_text(PROJECT.format(arguments=arguments), "utf-8")
        for stale in self.generated.glob("*.cu"):
            stale.unlink()
        return self.attempt(*self.configure_command(self.project, self.prefix))

    def variants(self, *given):
        """The macros that nvcc gets for each variant, by the variant's name."""
        done = self.try_matrix(*given)
        self.assertEqual(done.returncode, 0, done.stdout)
        found = {}
        for unit in self.generated.glob("*.cu"):
            text = unit.read_text("utf-8")
            name = re.search('CUBIND_FRAGMENT_NAME "(.*)"', text)[1]
            found[name] = dict(re.findall(r"#define CUBIND_PARAM_(\w+) (.*)", text))
        return found

    def assert_refused(self, done, *words):
        self.assertNotEqual(done.returncode, 0)
        for word in words:
            self.assertIn(word, done.stdout)

    def test_groups_go_together_and_exclusions_remove_combinations(self):
        matrix = """{"types": [{"T": "float", "Sum": "double"}, {"Sum": "int", "T": "char"}],
                     "N": [1, 16], "exclude": [{"T": "float", "N": 1}]}"""
        self.assertEqual(
            self.variants(matrix),
            {
                "lib::Sum<float, 16>": {"T": "float", "Sum": "double", "N": "16"},
                "lib::Sum<char, 1>": {"T": "char", "Sum": "int", "N": "1"},
                "lib::Sum<char, 16>": {"T": "char", "Sum": "int", "N": "16"},
            },
        )

    def test_values_reach_the_source_as_they_were_written(self):
        matrix = r"""{"T": ["std::pair<int, char*>"], "N": [-3], "Flag": [true], "Zero": [0],
                      "Code": ["x[0] = a | b; f(\"//\\n\", '[') /* ${HOME} $<1:x> */"]}"""
        expected = {
            "T": "std::pair<int, char*>",
            "N": "-3",
            "Flag": "true",
            "Zero": "0",
            "Code": r"""x[0] = a | b; f("//\n", '[') /* ${HOME} $<1:x> */""",
        }
        name = "lib::Sum<std::pair<int, char*>, -3>"
        self.assertEqual(self.variants(matrix), {name: expected})
        inline = f'PARAMETERS "typename T" "int N" MATRIX [==[{matrix}]==]'
        self.assertEqual(self.variants("", inline), {name: expected})

    def test_a_file_works_however_it_was_saved(self):
        commented = PLAIN.replace("20]", '20]  // Größen; "N": [4]\n/* "T": ["int"] * */')
        for way, matrix in {
            "byte-order mark": codecs.BOM_UTF8 + PLAIN.encode(),
            "CRLF": PLAIN.replace("\n", "\r\n"),
            "CR": commented.replace("\n", "\r"),
            "one line": PLAIN.replace("\n", ""),
            "tabs and blank lines": "\n\n" + PLAIN.replace("  ", "\t") + "\n\n",
            "comments": "// Sizes.\n" + commented + "// The end.",
            "Latin-1 comments": commented.encode("latin-1"),
            "last commas": PLAIN.replace("20]", "20,],"),
            "numbers in quotes": PLAIN.replace("20", '"20"'),
        }.items():
            with self.subTest(way):
                self.assertEqual(set(self.variants(matrix)), PLAIN_NAMES)

    def test_a_wrong_matrix_names_the_file_and_the_key(self):
        for matrix, problem in [
            ("", "the matrix is not valid JSON"),
            ('{"T": ["int"]\n "N": [1]}', "not valid JSON: Line 2"),
            ('{"T": ["int"], "N": [1]} {"N": [2]}', "must be one JSON object"),
            ('[{"T": "int"}]', "must be one JSON object"),
            (PLAIN.encode("utf-16"), "the file is UTF-16"),
            (PLAIN.encode("utf-16-be"), "the file is UTF-16"),
            ('{"T": ["int"], "N": [1], "N": [2]}', 'the key "N" is given twice'),
            ('{"T": ["int"], "N": [1, 1]}', '"N" has {N=1} twice'),
            ('{"T": ["int"], "N": []}', '"N" has no values'),
            ('{"T": "int", "N": [1]}', '"T" must be a list'),
            ('{"T": [null], "N": [1]}', 'a value of "T" is NULL'),
            ('{"T": ["int"], "N": [1.5]}', '"N" has the value "1.5", but must be a whole'),
            ('{"T": [4], "N": [1]}', '"T" has the value "4", but must be a type'),
            ('{"T": ["int"]}', 'the matrix lacks the key "N"'),
            ('{"T": ["int"], "N": [1], "a b": [1]}', 'the key "a b" must be a C++ identifier'),
            ('{"T": ["int"], "N": [1], "M": [1, 2]}', 'variants that differ in "M"'),
            ('{"g": [{"T": "int", "N": 1}, {"T": "char"}]}', '"g" must have the same keys'),
            ('{"g": [{"T": "int", "N": 1}], "N": [2]}', 'the key "N" is set by "g" and by'),
            ('{"T": ["int"], "N": [1, 2], "exclude": [{"n": 1}]}', '"n" matches no combination'),
            ('{"T": ["int"], "N": [1], "exclude": [{"N": 1}]}', "leaves no combination"),
        ]:
            with self.subTest(matrix):
                self.assert_refused(self.try_matrix(matrix), "größen 1.json", problem)

    def test_a_wrong_call_names_the_file_and_the_cause(self):
        for arguments, problem in [
            ('PARAMETERS "int N" MATRIX [=[{"N": []}]=]', 'CMakeLists.txt: "N" has no values'),
            ("MATRIX_FILE absent.json", "absent.json: there is no such file"),
            ('PARAMETERS N MATRIX [=[{"N": [1]}]=]', 'PARAMETERS has "N"; one looks like'),
            ("ARCHITECTURES hopper", 'ARCHITECTURES has "hopper"'),
            ("COLOUR red", "unknown arguments: COLOUR"),
        ]:
            with self.subTest(arguments):
                self.assert_refused(self.try_matrix("", arguments), problem)
        self.assert_refused(self.try_matrix("", "", "//\n".encode("utf-16")), "sum.cu is UTF-16")

    def test_architectures_work_as_people_type_them(self):
        self.variants("", "ARCHITECTURES 8.0 SM_90a compute_100 80-real")
        rules = "".join(p.read_text("utf-8") for p in self.project.glob("build/**/build.[mn]*"))
        self.assertEqual(set(re.findall(r"code=lto_(\w+)", rules)), {"80", "90a", "100"})
