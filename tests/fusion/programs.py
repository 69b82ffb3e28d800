"""Hypothesis strategies for functions, as source code, and for the arrays to give them."""

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

from freetree._fusion.operations import OPERATIONS
from tests.fusion.support import DTYPES, FLOATS, numbers

UFUNCS = {name: ufunc for name, ufunc in vars(np).items() if isinstance(ufunc, np.ufunc) and not ufunc.signature}
OWN = [name for name in OPERATIONS if name in UFUNCS] + ["maximum", "minimum", "reciprocal", "isnan", "isinf"]
OTHERS = sorted({ufunc.__name__ for ufunc in UFUNCS.values() if ufunc.nout == 1} - {*OWN, "isnat"})
NUMBERS = ["0", "1", "2", "-3", "0.0", "-0.0", "0.1", "0.5", "-1.75", "1e-8", "1e4", "True", "np.inf", "np.nan"]
NUMBERS += ["np.float32(0.3)", "np.float64(0.3)", "np.float16(2.5)", "np.int8(3)", "np.int64(7)", "s", "(1 - s)"]

# `x` is an array, `v` an array or a number, and `d` a dtype.
_EXPRESSIONS = [
    *(f"{{x}} {operator} {{v}}" for operator in "+-*/+-*/"),
    *(f"{{v}} {operator} {{x}}" for operator in "+-*/"),
    *(f"{{x}} {operator} {{v}}" for operator in ("<", "<=", ">", ">=", "==", "!=", "//", "%", "**")),
    *(f"{{x}} ** {exponent}" for exponent in ("2", "2.0", "-1", "0.5", "1", "0", "3")),
    *(f"({{x}} > {{v}}) {operator} ({{x}} < {{v}})" for operator in "&|^"),
    *["-{x}", "+{x}", "abs({x})", "~({x} > {v})", "{x} * ({x} > {v})", "{x}.copy()", "np.copy({x})", "{x}"],
    *["np.where({x} > {v}, {v}, {v})", "np.where({x}, {x}, {v})", "np.clip({x}, {v}, {v})", "{x}.clip({v})"],
    *["{x}.clip(max={v})", "{x}.round()", "np.round({x}, 2)", "np.zeros_like({x})", "np.asarray({x}, {d})"],
    *["{x}.astype({d})"] * 4,
    *["{x}.astype({d}, copy=False)", "np.multiply({x}, {v}, dtype={d})"],
]
_STATEMENTS = [f"{{x}} {operator}= {{v}}" for operator in "+-*/"]
_STATEMENTS += ["{x}[...] = {v}", "{x}[{x} > {v}] = 1", "np.sqrt({x}, out={x})", "np.tanh({x}, {x})", "{x} **= 2"]
_REDUCTIONS = ["sum", "sum", "mean", "max", "min", "any", "all"]
_OF_ROWS = ["{x}.%s(-1, keepdims=True)", "np.%s({x}, axis=-1, keepdims=True)", "{x}.%s(-1)[..., None]"]
_OF_WHOLES = ["{x} - {x}.%s()", "{x} * min(1.0, 2 / np.sqrt(abs(np.%s({x})) + 1))", "{x} / float({x}.%s())"]


def _call(name):
    return f"np.{name}({', '.join(['{x}', '{v}'][: UFUNCS[name].nin])})"


@st.composite
def sources(draw, arguments):
    """`def f(a0, ..., s)`, where `s` is a float."""
    names, lines = [f"a{number}" for number in range(arguments)], []
    reductions = draw(st.sampled_from([[], [], _OF_ROWS, _OF_WHOLES]))

    def fill(template):
        while "{" in template:
            start = template.index("{")
            options = {
                "x": names[::-1],
                "v": names[::-1] if draw(st.booleans()) else NUMBERS,
                "d": [f"'{dtype.name}'" for dtype in [*FLOATS, *DTYPES]],
            }[template[start + 1]]
            template = template[:start] + draw(st.sampled_from(options)) + template[start + 3 :]
        return template

    for _ in range(draw(st.integers(1, 7))):
        kind = draw(st.integers(0, 9))
        if kind == 9:
            lines.append(fill(draw(st.sampled_from(_STATEMENTS))))
            continue
        if kind >= 7 and reductions:
            template = draw(st.sampled_from(reductions)) % draw(st.sampled_from(_REDUCTIONS))
        else:
            template = draw(
                st.sampled_from([*map(_call, {5: OWN, 6: OTHERS}[kind])] if kind in (5, 6) else _EXPRESSIONS)
            )
        lines.append(f"t{len(lines)} = {fill(template)}")
        names.append(f"t{len(lines) - 1}")
    ends = [names[-1]] * 4 + [
        f"{names[-1]}, {{x}}",
        f"[{{x}}, None, ({{x}}, {names[-1]})]",
        "dict(b={x}, a={x})",
        "None",
    ]
    if reductions is _OF_WHOLES:
        ends += [f"{names[-1]}.{name}(){end}" for name in _REDUCTIONS for end in ("", ".item()")]
    lines.append(f"return {fill(draw(st.sampled_from(ends)))}")
    return "\n    ".join([f"def f({', '.join(names[:arguments])}, s):", *lines])


def function(source, **names):
    names = {"np": np, **names}
    exec(compile(source, "<drawn>", "exec"), names)
    return names["f"]


def special_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        return np.array([0, 1, np.iinfo(dtype).min, np.iinfo(dtype).max], dtype)
    limits = ml_dtypes.finfo(dtype)
    sizes = np.array([0, 0, 1, 0.5, 2.5, np.inf, np.nan, limits.max, limits.tiny, limits.smallest_subnormal], dtype)
    return np.concatenate([sizes, -sizes])


SHAPES = [
    (),
    (0,),
    (3, 0),
    (1,),
    (2,),
    (7,),
    (31,),
    (127,),
    (128,),
    (129,),
    (1021,),
    (2047,),
    (2048,),
    (2049,),
    (6151,),
]
SHAPES += [
    (5, 1),
    (1, 9),
    (37, 3),
    (13, 17),
    (2, 64),
    (9, 256),
    (3, 2053),
    (700, 7),
    (3, 5, 11),
    (4, 1, 33),
    (2, 3, 4, 5),
]
LAYOUTS = {
    "C": lambda x: x,
    "Fortran": np.asfortranarray,
    "rolled": lambda x: np.moveaxis(np.moveaxis(x, 0, -1).copy(), -1, 0),
    "strided": lambda x: np.repeat(x, 2, axis=-1)[..., ::2],
    "backwards": lambda x: x[::-1],
    "mapped": lambda x: x.view(np.memmap),
    "read-only": lambda x: np.broadcast_to(x, x.shape),
}


@st.composite
def leaf_makers(draw, arguments):
    """A function that makes a call's arguments, alike each time."""
    shape, seed = draw(st.sampled_from(SHAPES[3:] * 3 + SHAPES[:3])), draw(st.integers(0, 99))
    usual = st.sampled_from([draw(st.sampled_from(FLOATS))] * 30 + DTYPES)
    layouts = st.sampled_from([draw(st.sampled_from(["C"] * 12 + [*LAYOUTS]))] * 60 + [*LAYOUTS])
    forms = [
        (draw(usual), draw(layouts), draw(st.sampled_from([""] * 10 + ["same", "view"]))) for _ in range(arguments)
    ]
    specials = draw(st.sampled_from([0, 0, 1, 3, 200]))

    def make():
        made, rng = [], np.random.default_rng(seed)
        for dtype, layout, alias in forms:
            array = np.asarray(numbers(shape, dtype, seed + 2 * len(made)))
            if array.size:
                array.flat[rng.integers(array.size, size=specials)] = rng.choice(special_values(dtype), specials)
            array = LAYOUTS[layout](array) if shape else array
            made.append(array if not (alias and made) else made[0] if alias == "same" else made[0][...])
        return [*made, 0.25 + seed / 100]

    make.description = shape, forms, specials, seed
    return make
