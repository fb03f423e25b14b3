"""Each example checks itself against the CPU, or says that it had no GPU to launch on."""

from workspace import BUILD, Workspace


class ExamplesTest(Workspace):
    def run_example(self, name, kernels):
        output = self.output_of(BUILD / "examples/bin" / name)
        if "skipped the launch, as there is no GPU" in output:
            self.assertNotIn("matches the CPU", output)
        else:
            self.assertEqual(output.count("matches the CPU"), kernels, output)
        return output

    def test_hello(self):
        self.assertRegex(self.run_example("hello", 1), "hello: built [1-9]|Hello, GPU!")

    def test_saxpy(self):
        output = self.run_example("saxpy", 3)
        for formula in ("Saxpy", "Scale", "Multiply"):
            self.assertIn(f"saxpy::Compute<{formula}>", output)

    def test_mandelbrot(self):
        output = self.run_example("mandelbrot", 1)
        if "matches the CPU" in output:
            self.assertGreater((self.folder / "mandelbrot.ppm").stat().st_size, 1024 * 768 * 3)
        else:
            self.assertRegex(output, "mandelbrot: built [1-9]")

    def test_composition(self):
        self.assertRegex(self.run_example("composition", 2), "<float>.*\n.*<double>")

    def test_source(self):
        output = self.run_example("source", 1)
        self.assertIn('identifier "EXPONENT" is undefined', output)
        self.assertIn(".entry _Z5powerIiEvPT_", output)

    def test_autotune(self):
        self.assertRegex(self.run_example("autotune", 4), "built 4 tile sizes|kept tile")

    def test_the_tour_compiles_nothing_after_a_restart(self):
        self.assertEqual(self.run_example("tour", 3).count(": compiled in"), 3)
        self.output_of(BUILD / "bin/cubind", "stop")
        self.assertEqual(self.run_example("tour", 3).count(": cache in"), 3)
