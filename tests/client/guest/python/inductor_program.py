"""Compiles small graphs, and prints what they give as JSON. The variable FACTOR changes them.

Each argument names a function below, which sets something up and compiles a graph of its own.
C++ is compiled only for those that say so: the others are products, which Inductor leaves to ATen.
"""

import contextlib
import cProfile
import functools
import io
import json
import multiprocessing
import os
import sys
import traceback
from importlib.machinery import PathFinder, SourceFileLoader
from unittest import mock

import torch
import torch._inductor.config as config
from torch._dynamo.utils import counters
from torch._inductor import compile_fx, decomposition, lowering, pattern_matcher, remote_cache
from torch._inductor.async_compile import AsyncCompile
from torch._inductor.custom_graph_pass import CustomGraphPass
from torch._inductor.fx_passes import post_grad
from torch._inductor.graph import GraphLowering
from torch._inductor.utils import fresh_cache
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._pytree import tree_map_only

aten = torch.ops.aten


def is_changed():
    return os.environ["FACTOR"] != "1"


def matrix(size, **options):
    return (torch.arange(size * size).reshape(size, size) % 31).float().requires_grad_(**options)


def square(size):
    return matrix(size, requires_grad=False)


def product(size, function=torch.mm, x=None):
    x = square(size) if x is None else x
    return torch.compile(lambda x: function(x, x.t()), dynamic=False)(x)


def gradient_of(function, size):
    x = matrix(size, requires_grad=True)
    y = torch.compile(function, dynamic=False)(x)
    return torch.autograd.grad(y, x, square(size))[0]


# Graphs in which only PyTorch takes part.


def inference():
    return product(2)


def training():
    return gradient_of(lambda x: (x @ square_of_three).t(), 3)


square_of_three = square(3)


def dynamic():
    compiled = torch.compile(lambda x: x @ x.t(), dynamic=True)
    return [compiled(square(size)) for size in (4, 5)]


def forward_alone():
    """PyTorch stores nothing of AOTAutograd's until the backward pass has run."""
    return torch.compile(lambda x: x @ square_of_three)(matrix(3, requires_grad=True)).detach()


def beside_lazy_modules():
    """To name a function, pickle asks each module in turn, and so those imported before PyTorch."""
    asked = []

    def __getattr__(name):
        asked.append(name)
        raise AttributeError(name)

    class Lazy(type(sys)):
        def __getattr__(self, name):
            return __getattr__(name)

    modules = {"one": type(sys)("one"), "other": Lazy("other"), **sys.modules}
    modules["one"].__getattr__ = __getattr__
    sys.modules.clear()
    sys.modules.update(modules)
    return product(31), len(asked) > 1


def in_a_notebook():
    asked = []

    class Output(io.StringIO):
        def isatty(self):
            return bool(asked.append(self))

    with contextlib.redirect_stdout(Output()):
        return product(32), len(asked) > 0


def marked_on_import():
    """As tools that patch modules do. Only a miss comes to these imports."""
    marked = []

    class Loader(SourceFileLoader):
        def exec_module(self, module):
            super().exec_module(module)
            module.mark = is_changed
            marked.append(module)

    class Finder:
        def find_spec(self, name, path, target=None):
            callers = {frame.f_code.co_name for frame, _ in traceback.walk_stack(sys._getframe())}
            if not name.startswith("torch.") or "compile_fx_inner" not in callers:
                return None
            if spec := PathFinder.find_spec(name, path):
                spec.loader = Loader(name, spec.origin)
            return spec

    with mock.patch.object(sys, "meta_path", [sys.meta_path[0], Finder(), *sys.meta_path[1:]]):
        product(33)
    return len(marked)


def bundled():
    """As vLLM has it: Inductor's code is within AOTAutograd's entry."""
    with torch._functorch.config.patch(bundled_autograd_cache=True):
        return product(6)


# The program's code takes part, and reads the variable as it does.


def custom_gradient():
    @torch.library.custom_op("test::copy", mutates_args=())
    def copy(x: torch.Tensor) -> torch.Tensor:
        return x.clone()

    copy.register_fake(torch.empty_like)
    copy.register_autograd(lambda _, grad: copy(grad.t() if is_changed() else grad))
    return gradient_of(copy, 3)


def custom_fake():
    @torch.library.custom_op("test::convert", mutates_args=())
    def convert(x: torch.Tensor) -> torch.Tensor:
        return x.clone().t() if is_changed() else x.clone()

    convert.register_fake(
        lambda x: torch.empty_like(x).t() if is_changed() else torch.empty_like(x)
    )
    return product(3, lambda x, _: convert(x) @ x)


def custom_schema():
    """None of the program's code runs in this compile."""
    library = torch.library.Library("test", "FRAGMENT")
    first, second = ("(a!)", "") if is_changed() else ("", "(a!)")
    library.define(f"clear(Tensor{first} x, Tensor{second} y) -> ()")
    library.impl("clear", lambda x, y: _nothing((x if is_changed() else y).zero_()), "CPU")

    def clear_one(x):
        a, b = x @ x, x @ x.t()
        torch.ops.test.clear(a, b)
        return a, b, x @ x

    return torch.compile(clear_one)(square(3))


def _nothing(x):
    return None


def swapped_product(a, b):
    return aten.bmm(*(each.unsqueeze(0) for each in ((b, a) if is_changed() else (a, b))))[0]


@contextlib.contextmanager
def decomposing():
    with mock.patch.dict(decomposition.decompositions, {aten.mm.default: swapped_product}):
        decomposition.fast_random_decomps.cache_clear()
        yield
    decomposition.fast_random_decomps.cache_clear()


def a_decomposition():
    with decomposing():
        return product(7)


def swapping_lowering():
    lower = lowering.lowerings[aten.mm.default]

    def swapped_lowering(a, b):
        return lower(b, a) if is_changed() else lower(a, b)

    return mock.patch.dict(lowering.lowerings, {aten.mm.default: swapped_lowering})


def a_lowering():
    with swapping_lowering():
        return product(8)


class Swap(CustomGraphPass):
    def __call__(self, graph):
        for node in graph.find_nodes(op="call_function", target=aten.mm.default):
            if is_changed() and node.args[0].op == "placeholder":
                node.args = node.args[::-1]

    def uuid(self):
        return "a version that nobody has raised"


def a_pass():
    with config.patch(post_grad_custom_post_pass=Swap()):
        return product(9)


class Flipped(torch.Tensor):
    @staticmethod
    def __new__(cls, inner):
        return torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)

    def __init__(self, inner):
        self.inner = inner

    def __repr__(self):
        return "Flipped"

    def __tensor_flatten__(self):
        return ["inner"], None

    @staticmethod
    def __tensor_unflatten__(parts, *_):
        return Flipped(parts["inner"])

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        args = tree_map_only(Flipped, lambda each: each.inner, args)
        if function is aten.mm.default and is_changed():
            args = args[::-1]
        return Flipped(function(*args, **kwargs or {}))


def a_subclass():
    other = square(11).t().contiguous()
    return torch.compile(lambda x: torch.mm(x, other))(Flipped(square(11))).inner


# The same files register something in one run, and not in the other.


def added_decomposition():
    with decomposing() if is_changed() else contextlib.nullcontext():
        return product(12)


def added_lowering():
    with swapping_lowering() if is_changed() else contextlib.nullcontext():
        return product(13)


def added_pattern():
    if is_changed():
        product_of_any = pattern_matcher.CallFunction(
            aten.mm.default, pattern_matcher.Arg(), pattern_matcher.Arg()
        )

        @pattern_matcher.register_graph_pattern(
            product_of_any,
            extra_check=lambda match: match.nodes[0].meta["val"].shape[0] == 14,
            pass_dict=post_grad.pass_patterns[1],
        )
        def swap(match, a, b):
            match.nodes[0].args = (b, a)

    try:
        return product(14)
    finally:
        post_grad.pass_patterns[1].patterns[("call_function", aten.mm.default)][:] = [
            entry
            for entry in post_grad.pass_patterns[1].patterns[("call_function", aten.mm.default)]
            if getattr(entry, "handler", _nothing).__name__ != "swap"
        ]


def added_patch():
    passes = post_grad.remove_noop_ops

    def patched(graph):
        Swap()(graph)
        passes(graph)

    with mock.patch.object(post_grad, "remove_noop_ops", patched if is_changed() else passes):
        return product(16)


def added_kernel():
    with torch.library._scoped_library("aten", "IMPL") as library:
        if is_changed():
            library.impl("inner", lambda a, b: b @ a, "AutogradCPU")
        return product(17, torch.inner)


def added_fallback():
    """No code of the program's is registered."""
    with mock.patch.dict(lowering.lowerings):
        if is_changed():
            lowering.lowerings[aten.mm.default] = lowering.fallback_handler(aten.mm.default, False)
        return "extern_kernels.mm(" in code_of(lambda x: x @ x, square(19))


def added_compiler():
    def swapping(graph, *inputs, **options):
        Swap()(graph.graph)
        graph.recompile()
        return compile_fx.compile_fx_inner(graph, *inputs, **options)

    inner = swapping if is_changed() else compile_fx.compile_fx_inner
    backend = functools.partial(compile_fx.compile_fx, inner_compile=inner)
    return torch.compile(lambda x: x @ x.t(), backend=backend)(square(18))


def added_text():
    """The code is in no file."""
    names = {"mm": aten.mm.default}
    exec(
        "def swap(graph):\n"
        "    for node in graph.find_nodes(op='call_function', target=mm):\n"
        f"        if {is_changed()} and node.args[0].op == 'placeholder':\n"
        "            node.args = node.args[::-1]",
        names,
    )
    with mock.patch.object(post_grad, "remove_noop_ops", names["swap"]):
        return product(20)


# Settings that PyTorch's key lacks, or lacked in some version.


def autocast_type():
    with torch.autocast("cpu", torch.bfloat16 if is_changed() else torch.float16):
        return "bfloat16" in code_of(lambda x: x @ x, square(2))


def default_type():
    torch.set_default_dtype(torch.float64 if is_changed() else torch.float32)
    try:
        return torch.compile(lambda: torch.empty(0))()
    finally:
        torch.set_default_dtype(torch.float32)


def code_of(function, *inputs):
    """What Inductor wrote, now or for the graph that it loads. Its C++ is not built."""
    sources = []
    with mock.patch.object(GraphLowering, "save_output_code", sources.append):
        with mock.patch.object(AsyncCompile, "cpp_pybinding", mock.Mock()):
            torch.compile(function)(*inputs)
    return "".join(sources)


def attention_backend():
    x = square(4).reshape(1, 1, 4, 4)
    with sdpa_kernel(SDPBackend.MATH if is_changed() else SDPBackend.FLASH_ATTENTION):
        attend = torch.nn.functional.scaled_dot_product_attention
        return "_flash_attention" in code_of(lambda x: attend(x, x, x), x)


@contextlib.contextmanager
def using_threads(count):
    torch.set_num_threads(count)
    yield
    torch.set_num_threads(1)


def threads():
    with using_threads(3 if is_changed() else 1):
        return "omp parallel" in code_of(lambda x: x.sin(), square(512))


def shared_memory():
    """With C++."""

    def copy_and_read(a, b):
        a.copy_(square_of_three)
        return b @ b

    a = torch.zeros(3, 3)
    return torch.compile(copy_and_read)(a, a.view(3, 3) if is_changed() else torch.zeros(3, 3))


def size_hint():
    x = torch.ones(1 << 20 if is_changed() else 8)
    torch._dynamo.mark_dynamic(x, 0)
    with using_threads(2):
        return "omp parallel" in code_of(lambda x: x.cos(), x)


def kept_graph():
    """With C++. Unless the graph is kept, its backward pass writes over a saved tensor."""
    x = matrix(3, requires_grad=True)
    y = torch.compile(lambda x: (x @ square_of_three) ** 2)(x)
    passes = range(2 if is_changed() else 1)
    return [torch.autograd.grad(y, x, square(3), retain_graph=is_changed())[0] for _ in passes]


def kept_graph_by_inductor_alone():
    with torch._functorch.config.patch(enable_autograd_cache=False):
        return kept_graph()


# Changes that PyTorch's key has.


def other_operation():
    return product(28, (lambda a, b: b @ a) if is_changed() else torch.mm)


def other_option():
    with config.patch(epilogue_fusion=not is_changed()):
        return product(29)


def other_layout():
    return product(30, x=square(30).t() if is_changed() else square(30))


# The program's own choices, and faults.


def enabled():
    """As the wheel's .pth file does."""
    __import__("_cubind_enable")


def caches_off():
    with config.patch(force_disable_caches=True):
        return product(21)


class Remote:
    calls = []

    def get(self, key):
        self.calls.append("get")

    def put(self, key, data):
        self.calls.append("put")


def own_remote_cache():
    with mock.patch.object(remote_cache.RemoteFxGraphCache, "backend_override_cls", Remote):
        with config.patch(fx_graph_remote_cache=True):
            product(22)
    return Remote.calls


def own_profiler():
    profiler = cProfile.Profile()
    with profiler:
        product(23)
    return any("codegen" in str(entry.code) for entry in profiler.getstats())


def unknown_version():
    with mock.patch.object(torch, "__version__", type(torch.__version__)("3.0.0")):
        return product(24)


def damaged():
    """What is stored under DAMAGE is whole to cubind, but is no pickle."""
    import _cubind_deposits as deposits

    deposit = deposits.Lease.deposit
    if os.environ.get("DAMAGE"):
        deposits.Lease.deposit = lambda lease, files, **_: deposit(
            lease, dict.fromkeys(files, b"?")
        )
    return product(25)


class Talk(Swap):
    def __call__(self, graph):
        with unset_fake_temporarily():
            torch.distributed.all_reduce(torch.ones(1))


def rank(number, meeting, results):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.distributed.init_process_group("gloo", f"file://{meeting}", rank=number, world_size=2)
    compiles = []
    with fresh_cache():  # Or the second could find the first's graph in PyTorch's folder.
        for size, graph_pass in (26, None), (27, Talk()):
            counters.clear()
            with config.patch(post_grad_custom_post_pass=graph_pass):
                product(size)
            compiles.append(counters["inductor"]["fxgraph_cache_miss"])
    results.put(compiles)


def ranks():
    processes = multiprocessing.get_context("fork")
    results, meeting = processes.SimpleQueue(), os.path.expanduser("~/meeting")
    children = [processes.Process(target=rank, args=(n, meeting, results)) for n in range(2)]
    for child in children:
        child.start()
    for child in children:
        child.join()
        assert child.exitcode == 0
    return [results.get() for _ in children]


def as_json(value):
    return [str(value.dtype), value.tolist()]


if __name__ == "__main__":
    torch.set_num_threads(1)
    config.cpp_cache_precompile_headers = False
    results = {}
    for name in sys.argv[1:]:
        torch._dynamo.reset()
        counters.clear()
        value = globals()[name]()
        is_bundled = name == "bundled"
        misses = counters["aot_autograd" if is_bundled else "inductor"]
        compiles = misses["autograd_cache_miss" if is_bundled else "fxgraph_cache_miss"]
        results[name] = {"value": value, "compiles": compiles}
    print(json.dumps(results, default=as_json))
