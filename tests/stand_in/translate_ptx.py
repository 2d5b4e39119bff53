"""translate_ptx.py PTX OUTPUT: turns the kernels that nvcc emitted into C++ for runtime/kernels.h.

A kernel becomes a function that runs one thread up to its next barrier. Every register is a
uint64_t, which each instruction reads as its own type. An instruction that is not known here stops
the build. Floating-point results may differ from a GPU's in their last bits.
"""

import re
import sys
from pathlib import Path

# The result of an instruction, from its operands read as its type.
EXPRESSIONS = {
    "mov": "{0}",
    "add": "uint64_t({0}) + {1}",
    "sub": "uint64_t({0}) - {1}",
    "neg": "-uint64_t({0})",
    "abs": "{0} < 0 ? -uint64_t({0}) : {0}",
    "mul.lo": "uint64_t({0}) * {1}",
    "mul.wide": "uint64_t({0}) * {1}",
    "mul.hi": "uint64_t(__int128({0}) * {1} >> 8 * sizeof({0}))",
    "mad.lo": "uint64_t({0}) * {1} + {2}",
    "div": "{0} / {1}",
    "rem": "{0} % {1}",
    "min": "std::min({0}, {1})",
    "max": "std::max({0}, {1})",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "not": "std::is_same_v<decltype({0}), bool> ? !{0} : ~uint64_t({0})",
    "shl": "uint64_t(__int128({0}) << std::min<uint32_t>({1}, 64))",
    "shr": "uint64_t(__int128({0}) >> std::min<uint32_t>({1}, 64))",
    "bfi": "InsertBits({0}, {1}, {2}, {3})",
    "prmt": "PermuteBytes({0}, {1}, {2})",
    "selp": "{2} ? {0} : {1}",
    "setp.eq": "{0} == {1}",
    "setp.ne": "{0} != {1}",
    "setp.lt": "{0} < {1}",
    "setp.le": "{0} <= {1}",
    "setp.gt": "{0} > {1}",
    "setp.ge": "{0} >= {1}",
    "cvta.to.global": "{0}",
    "cvta.global": "{0}",
    "cvta.shared": "Launch::kSharedWindow + uint32_t({0})",
    "cvta.to.shared": "{0} - Launch::kSharedWindow",
}
# The same for floating-point types. Rounding to nearest, ".rn", is left out of the names.
FLOAT_EXPRESSIONS = {
    "add": "{0} + {1}",
    "add.rz": "RoundTowards(0, double({0}) + {1})",
    "sub": "{0} - {1}",
    "neg": "-{0}",
    "abs": "std::abs({0})",
    "mul": "{0} * {1}",
    "fma": "std::fma({0}, {1}, {2})",
    "fma.rm": "RoundTowards(-INFINITY, double({0}) * {1} + {2})",
    "div": "{0} / {1}",
    "rcp": "1 / {0}",
    "sqrt": "std::sqrt({0})",
    "min": "std::fmin({0}, {1})",
    "max": "std::fmax({0}, {1})",
    "ex2.approx": "std::exp2({0})",
    "ex2.approx.ftz": "std::exp2({0})",
    "cvt": "{0}",
    "cvt.sat": "std::fmin(std::fmax({0}, 0), 1)",
    "cvt.rni": "std::nearbyint({0})",
    "cvt.rzi": "std::trunc({0})",
    "setp.eq": "{0} == {1}",
    "setp.ne": "std::islessgreater({0}, {1})",
    "setp.lt": "{0} < {1}",
    "setp.le": "{0} <= {1}",
    "setp.gt": "{0} > {1}",
    "setp.ge": "{0} >= {1}",
    # These are also true if either operand is NaN.
    "setp.equ": "!std::islessgreater({0}, {1})",
    "setp.neu": "{0} != {1}",
    "setp.ltu": "!({0} >= {1})",
    "setp.leu": "!({0} > {1})",
    "setp.gtu": "!({0} <= {1})",
    "setp.geu": "!({0} < {1})",
}
FLOAT_TYPES = {"f32": "float", "f64": "double"}
REGISTER = r"%(?:p\d+|r[sd]?\d+|fd?\d+|tmp)\b"
SPECIAL_REGISTERS = {
    "%tid": "thread.index",
    "%ctaid": "thread.block_index",
    "%ntid": "launch.block",
    "%nctaid": "launch.grid",
    "%globaltimer": "GlobalTimer()",
}
SPACES = {"param": "kParam", "shared": "kShared", "global": "kGlobal"}
VARIABLE = r"(?:\.align (\d+) )?\.[bsu](\d+) (?:\.ptr[^_]*)?(\w+)(?:\[(\d+)\])?"


def cpp_type(ptx_type: str) -> str:
    """The integer type that holds the bits of a PTX type."""
    if ptx_type == "pred":
        return "bool"
    if not re.fullmatch(r"[bsu](8|16|32|64)|f32|f64", ptx_type):
        sys.exit(f"translate_ptx.py does not know the type {ptx_type}")
    return f"{'int' if ptx_type[0] == 's' else 'uint'}{ptx_type[1:]}_t"


def lay_out(declarations: list[tuple[str, ...]]) -> dict[str, tuple[int, int]]:
    """The offset and the size of each variable of one state space."""
    places, end = {}, 0
    for alignment, bits, name, count in declarations:
        offset = end + -end % (int(alignment or 0) or int(bits) // 8)
        places[name] = offset, int(bits) // 8 * int(count or 1)
        end = sum(places[name])
    return places


def local_registers(lines: list[str]) -> set[str]:
    """The registers whose values no barrier interrupts, found by a backward liveness analysis.

    Those become local variables, which the C++ compiler keeps out of memory.
    """
    effects = []  # What each line always sets, and what it reads.
    for line in lines:
        destination = re.match(r"(?!@|st\.)\S+\s+(\{.*?\}|[^,]*)", line)
        sets = re.findall(REGISTER, destination[1]) if destination else []
        effects.append((set(sets), set(re.findall(REGISTER, line)[len(sets) :])))
    live_at_label: dict[str, set[str]] = {}
    while True:
        known = dict(live_at_label)
        live: set[str] = set()
        interrupted: set[str] = set()
        for line, (written, read) in zip(reversed(lines), reversed(effects), strict=True):
            if line.endswith(":"):
                live_at_label[line[:-1]] = live
            elif line.startswith("bar."):
                interrupted |= live
            elif line.startswith(("bra", "ret")):
                live = set()
            if target := re.search(r"\bbra\S*\s+(\S+);", line):
                live = live | live_at_label.get(target[1], set())
            live = (live - written) | read
        if live_at_label == known:
            return {name for written, _ in effects for name in written} - interrupted


def local_type(register: str) -> str:
    if register.startswith("%f"):
        return f"FloatRegister<{'double' if register.startswith('%fd') else 'float'}>"
    return "uint64_t"


class Kernel:
    def __init__(self, name: str, header: str, body: str, outside: str) -> None:
        """`outside` is the text outside all kernels, which may declare shared variables."""
        lines = [line.partition("//")[0].strip("{} \t") for line in body.splitlines()]
        self.name, self.lines = name, [line for line in lines if line and line[0] != "."]
        self.parameters = lay_out(re.findall(rf"\.param {VARIABLE}", header))
        shared = re.findall(rf"\.shared {VARIABLE}", outside + body)
        self.shared = lay_out([variable for variable in shared if variable[2] in body])
        self.locals = local_registers(self.lines)
        self.registers: dict[str, int] = {}
        self.barriers = 0

    def operand(self, text: str) -> str:
        base, dot, axis = text.partition(".")
        if base in SPECIAL_REGISTERS:
            return SPECIAL_REGISTERS[base] + dot + axis
        if text in self.locals:
            return f"local_{text[1:]}"
        if re.fullmatch(REGISTER, text):
            return f"r[{self.registers.setdefault(text, len(self.registers))}]"
        text = re.sub("^0[fd]", "0x", text)  # A floating-point constant gives its bits.
        if place := self.parameters.get(text) or self.shared.get(text):
            return str(place[0])
        return f"uint64_t({int(text.removesuffix('U'), 0) % 2**64}U)"

    def load_or_store(self, words: list[str], operands: list[str]) -> str:
        is_load, kind = words[0] == "ld", cpp_type(words[-1])
        values, address = operands if is_load else reversed(operands)
        registers = [self.operand(value) for value in values.strip("{}").split(", ")]
        space = next((SPACES[word] for word in words if word in SPACES), "kGeneric")
        where = " + ".join(map(self.operand, address.strip("[]").split("+")))
        code = (
            f"std::byte* at = launch.At<Space::{space}>({where}, {len(registers)} * sizeof({kind}),"
            f" Access::{'kRead' if is_load else 'kWrite'});"
        )
        for i, register in enumerate(registers):
            at = f"at + {i} * sizeof({kind})"
            code += (
                f" {register} = Load<{kind}>({at});"
                if is_load
                else f" Store<{kind}>({at}, {register});"
            )
        return code

    def move_parts(self, bits: int, to: str, source: str) -> str:
        """A move that joins narrow registers into a wide one, or splits a wide one."""
        joins = source.startswith("{")
        parts = (source if joins else to).strip("{}").split(", ")
        width = bits // len(parts)
        shifts = [(self.operand(part), i * width) for i, part in enumerate(parts) if part != "_"]
        if not joins:
            return " ".join(f"{part} = {self.operand(source)} >> {at};" for part, at in shifts)
        joined = " | ".join(f"({part} & LowBits({width})) << {at}" for part, at in shifts)
        return f"{self.operand(to)} = {joined};"

    def float_instruction(self, words: list[str], operands: list[str]) -> str | None:
        """Arithmetic on floats, or a conversion to or from one. None if it is not known."""

        def value(ptx_type: str, text: str) -> str:
            if ptx_type in FLOAT_TYPES:
                return f"FloatOf<{FLOAT_TYPES[ptx_type]}>({self.operand(text)})"
            return f"{cpp_type(ptx_type)}({self.operand(text)})"

        types = 2 if words[0] == "cvt" else 1
        expression = FLOAT_EXPRESSIONS.get(
            ".".join(word for word in words[:-types] if word != "rn")
        )
        if expression is None:
            return None
        result = expression.format(*(value(words[-1], text) for text in operands[1:]))
        kind = "pred" if words[0] == "setp" else words[-types]
        if kind in FLOAT_TYPES:
            return f"{self.operand(operands[0])} = BitsOf<{FLOAT_TYPES[kind]}>({result});"
        return f"{self.operand(operands[0])} = {cpp_type(kind)}({result});"

    def instruction(self, opcode: str, operands: list[str]) -> str:
        words = opcode.split(".")
        if words[0] == "ret":
            return "return false;"
        if words[0] == "bra":
            return f"goto {operands[0].lstrip('$')};"
        if opcode == "bar.sync":
            self.barriers += 1
            return f"thread.resume_at = {self.barriers}; return true; case {self.barriers}:;"
        if words[0] in ("ld", "st"):
            return self.load_or_store(words, operands)
        if words[0] == "mov" and "{" in "".join(operands):
            return self.move_parts(int(words[1][1:]), *operands)
        computes_floats = words[0] not in ("mov", "selp") and FLOAT_TYPES.keys() & set(words)
        if computes_floats and (code := self.float_instruction(words, operands)):
            return code
        expression = None if computes_floats else EXPRESSIONS.get(".".join(words[:-1]))
        if words[0] == "cvt" and len(words) == 3 and not computes_floats:
            expression = cpp_type(words[1]) + "({0})"
        if expression is None:
            sys.exit(f"translate_ptx.py does not know the instruction {opcode}")
        inputs = [f"{cpp_type(words[-1])}({self.operand(text)})" for text in operands[1:]]
        return f"{self.operand(operands[0])} = {expression.format(*inputs)};"

    def statement(self, line: str) -> str:
        if line.endswith(":"):
            return line.lstrip("$") + ";"
        parts = re.fullmatch(r"(?:@(!?)(%p\d+) )?(\S+)\s*(.*);", line)
        if parts is None:
            sys.exit(f"translate_ptx.py cannot read the line {line}")
        negation, predicate, opcode, rest = parts.groups()
        code = self.instruction(opcode, re.findall(r"\{.*?\}|[^,\s]+", rest))
        guard = f"if ({negation}{self.operand(predicate)}) " if predicate else ""
        return f"{guard}{{ {code} }}"

    def cpp(self, number: int) -> str:
        statements = [self.statement(line) for line in self.lines]
        parameters = ", ".join(f"{{{at}, {size}}}" for at, size in self.parameters.values())
        shared_bytes = max(map(sum, self.shared.values()), default=0)
        return "\n".join(
            [
                f"[[gnu::flatten]] static bool Resume{number}(Launch& launch, Thread& thread) {{",
                "uint64_t* const __restrict r = thread.registers;",
                *(f"{local_type(name)} {self.operand(name)};" for name in sorted(self.locals)),
                "switch (thread.resume_at) { case 0:",
                *statements,
                "} return false; }",
                f'static const bool added{number} = AddKernel({{"{self.name}", {{{parameters}}},',
                f"{len(self.registers)}, {shared_bytes}, Resume{number}}});",
            ]
        )


def main(ptx: str, output: str) -> None:
    text = Path(ptx).read_text()
    entry = re.compile(r"\.entry (\w+)(.*?)^\{(.*?)^\}", re.M | re.S)
    outside = entry.sub("", text)
    kernels = "\n".join(
        Kernel(name, header, body, outside).cpp(number)
        for number, (name, header, body) in enumerate(entry.findall(text))
    )
    include = '#include "tests/stand_in/runtime/kernels.h"'
    Path(output).write_text(f"{include}\nnamespace stand_in {{\n{kernels}\n}}\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
