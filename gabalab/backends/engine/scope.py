"""Run Brian2 statements symbolically, to find what one cell ends up storing."""

from __future__ import annotations

import ast
import zlib
from collections import Counter
from functools import reduce
from typing import Literal

import numpy as np

from gabalab.backends.circuit import Binomial, Block, Builtin, Circuit, Field, Reference, Side, Table
from gabalab.backends.engine.functions import FUNCTIONS, OPERATORS, look_up
from gabalab.backends.engine.nodes import CELL, SOURCE, Level, Node, Type, convert, leaf, literal, make, substitute
from gabalab.backends.engine.program import KEY, STEP, Store
from gabalab.backends.engine.randomness import Bits, binomial, normal, threefry, uniform
from gabalab.errors import InputError, UnsupportedError

__all__ = ["Scope", "counts_steps", "entry", "load", "stored_type"]

ROW_0 = literal(0)


def counts_steps(field: Field) -> bool:
    """The times of events are held as whole steps: as float32 seconds they go wrong within seconds."""
    return field.is_event_time


def stored_type(field: Field) -> Literal["int", "long", "real"]:
    declared = _declared_type(field)
    return "int" if declared == "bool" or counts_steps(field) else declared


def load(buffer: str, type: Type, row: Node = ROW_0) -> Node:
    return leaf("load", type, Level.CELL, buffer, (row,))


def entry(buffer: str, type: Type, index: Node) -> Node:
    return load(buffer, type) if index is CELL else leaf("gather", type, index.level, buffer, (index,))


class Scope:
    """The values of the variables of one cell or synapse, after the statements run so far.

    `own`, `source` and `synapse` are the index on each side. A synapse with none lies in a matrix.
    """

    def __init__(
        self,
        circuit: Circuit,
        parameters: tuple[str, ...],
        own: Node = CELL,
        source: Node = SOURCE,
        synapse: Node | None = None,
    ) -> None:
        self.circuit, self.parameters = circuit, parameters
        self.own, self.source, self.synapse = own, source, synapse
        self.target = ""  # of the statement being run
        self.draws: Counter[str] = Counter()
        self.written: dict[Node, Node] = {}  # by the place where it is stored
        self.values: dict[Node, Node] = {}  # the same, as the statements see them
        self.steps: dict[Node, Node] = {}  # for each time known to be a whole number of steps, that number

    @property
    def stores(self) -> tuple[Store, ...]:
        return tuple(Store(place, value) for place, value in self.written.items() if value is not place)

    def run(self, block: Block) -> dict[str, Node]:
        """Run the block's statements, and return its local variables."""
        local: dict[str, Node] = {}
        for target, expression in block.statements:
            self.target = target
            value = self._evaluate(_parse(expression), block, local)
            meaning = block.names.get(target)
            if not isinstance(meaning, Reference):
                local[target] = value
                continue
            if meaning.guard:
                # Exponential Euler computes 0/0 while refractory, so select rather than multiply.
                allowed = self.read(Reference(meaning.guard, meaning.side))
                value = make("select", allowed, substitute(value, {allowed: literal(True)}), self.read(meaning))
            if block.cells:
                inside = make("and", make("le", block.cells.start, CELL), make("lt", CELL, block.cells.stop))
                value = make("select", inside, value, self.read(meaning))
            self.write(meaning.field, value, meaning.side)
        return local

    def read(self, reference: Reference) -> Node:
        key, field = reference.field, self.circuit.fields[reference.field]
        if field.scalar:
            raw = leaf("item", "real", Level.TRIAL, ("parameters", self.parameters.index(key)))
        elif (raw := self._place(key, reference.side)) in self.values:
            return self.values[raw]
        return self.time(raw) if counts_steps(field) else convert(raw, _declared_type(field))

    def write(self, key: str, value: Node, side: Side = "own") -> None:
        field, place = self.circuit.fields[key], self._place(key, side)
        self.values[place] = value = convert(value, _declared_type(field))
        if counts_steps(field):
            value = self._call("timestep", [value, literal(self.circuit.dt)])
        self.written[place] = convert(value, stored_type(field))

    def time(self, steps: Node) -> Node:
        time = make("mul", self.circuit.dt, steps)
        self.steps[time] = steps
        return time

    def _place(self, key: str, side: Side) -> Node:
        index, type = getattr(self, side), stored_type(self.circuit.fields[key])
        return load(key, type, SOURCE) if index is None else entry(key, type, index)

    def _draw(self, block: Block) -> Bits:
        """Fresh bits for this step and this cell or synapse, from a stream of this statement's own.

        A stream is named so that neither recordings nor the order in which Brian2 lists its noises can move it.
        """
        acting = [other.name for other in self.circuit.blocks if other.kind != "probe"]
        statement = f"{block.name if block.kind == 'probe' else acting.index(block.name)} {self.target}"
        self.draws[statement] += 1
        stream = zlib.crc32(f"{statement} {self.draws[statement]}".encode()) >> 1
        return threefry((KEY[0], make("xor", KEY[1], stream)), (convert(STEP, "int"), self.synapse or self.own))

    def _evaluate(self, tree: ast.expr, block: Block, local: dict[str, Node]) -> Node:
        def each(*trees: ast.expr) -> list[Node]:
            return [self._evaluate(item, block, local) for item in trees]

        match tree:
            case ast.Constant(value=bool() | int() | float() as value):
                return literal(value)
            case ast.Name(id=name):
                return local[name] if name in local else self._name(name, block)
            case ast.UnaryOp(op=op) if type(op) in OPERATORS:
                return OPERATORS[type(op)](*each(tree.operand))
            case ast.BinOp(op=op) if type(op) in OPERATORS:
                left, right = each(tree.left, tree.right)
                if isinstance(op, ast.Sub) and left in self.steps and right in self.steps:
                    return self.time(make("sub", *(convert(self.steps[end], "int") for end in (left, right))))
                return OPERATORS[type(op)](left, right)
            case ast.BoolOp(op=op):
                return reduce(OPERATORS[type(op)], each(*tree.values))
            case ast.Compare(ops=[op]) if type(op) in OPERATORS:
                return OPERATORS[type(op)](*each(tree.left, *tree.comparators))
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                return self._function(name, each(*tree.args), block)
        raise UnsupportedError(f"The batch engine does not support {ast.unparse(tree)!r}, in {block.name!r}.")

    def _name(self, name: str, block: Block) -> Node:
        match meaning := block.names[name]:
            case Reference():
                return self.read(meaning)
            case Builtin(name=builtin):
                return {"t": self.time(STEP), "t_in_timesteps": STEP, "own": self.own, "source": self.source}[builtin]
            case str():
                return self._evaluate(_parse(meaning), block, {})
            case int() | float():
                return literal(meaning)
        raise InputError(f"{name!r} is a function, and {block.name!r} does not call it.")

    def _function(self, name: str, args: list[Node], block: Block) -> Node:
        match meaning := block.names.get(name):
            case Table():
                return look_up(meaning, *args)
            case Binomial():
                chance = make("mul", self.read(Reference(meaning.rate, "own")), self.circuit.dt)
                return binomial(self._draw(block), meaning.inputs, chance)
            case Builtin(name="rand"):
                return uniform(self._draw(block)[0])
            case Builtin(name="randn"):
                return normal(self._draw(block))
        return self._call(name, args)

    def _call(self, name: str, args: list[Node]) -> Node:
        if name == "timestep" and args[0] in self.steps and args[1] is literal(self.circuit.dt):
            return convert(self.steps[args[0]], "long")
        return FUNCTIONS[name](*args)


def _parse(expression: str) -> ast.expr:
    return ast.parse(expression.strip(), mode="eval").body


def _declared_type(field: Field) -> Type:
    dtype = field.default.dtype
    if dtype.kind in "iu":
        return "int" if np.can_cast(dtype, np.int32) else "long"
    return "bool" if dtype.kind == "b" else "real"
