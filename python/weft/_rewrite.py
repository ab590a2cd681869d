"""Rewrites a function, so that its statements call a `Frame` and its local names live in one.

    if x > 0:              def _weft_1(): _weft["y"] = _weft["x"]
        y = x       =>     def _weft_2(): pass
                           _weft.if_(_weft["x"] > 0, _weft_1, _weft_2, ("y",))

The new code keeps the file and the lines of the old, so a traceback points at the user's own line.
"""

import ast
import inspect
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

from . import errors

_FRAME = "_weft"
_SCOPES = ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_STATEMENTS = (
    *(ast.Assign, ast.AugAssign, ast.AnnAssign, ast.Expr, ast.Pass, ast.Assert, ast.Raise),
    *(ast.If, ast.While, ast.For, ast.Break, ast.Continue, ast.Return),
)


def _walk(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Leaves out what has a scope of its own."""
    for node in nodes:
        if not isinstance(node, _SCOPES):
            yield node
            yield from _walk(ast.iter_child_nodes(node))


def _assigned(nodes: Iterable[ast.AST]) -> set[str]:
    return {node.id for node in _walk(nodes) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}


def _parameters(*names: str) -> ast.arguments:
    return ast.arguments(
        posonlyargs=[], args=[ast.arg(name) for name in names], kwonlyargs=[], kw_defaults=[], defaults=[]
    )


def _names_in(parameters: ast.arguments) -> set[str]:
    return {node.arg for node in _walk([parameters]) if isinstance(node, ast.arg)}


def _name(name: str) -> ast.expr:
    return ast.Name(name, ast.Load())


def _later(value: ast.expr) -> ast.expr:
    return ast.copy_location(ast.Lambda(_parameters(), value), value)


def _definition(name: str, body: list[ast.stmt], *parameters: str) -> ast.stmt:
    definition: Any = ast.parse(f"def {name}({', '.join(parameters)}): pass").body[0]
    definition.body = body or [ast.Pass()]
    return ast.copy_location(definition, body[0]) if body else definition


def _call(method: str, place: ast.AST, *arguments: ast.expr) -> ast.expr:
    """It stands on the first line of `place`, where Python would take an attribute's line to be its last."""
    call = ast.Call(ast.Attribute(_name(_FRAME), method, ast.Load()), list(arguments), [])
    ast.copy_location(call, place)
    if call.end_lineno != call.lineno:
        call.end_lineno, call.end_col_offset = call.lineno, call.col_offset
    return call


def _statement(method: str, place: ast.AST, *arguments: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Expr(_call(method, place, *arguments)), place)


class _Rewriter(ast.NodeTransformer):
    def __init__(self, file: str, names: set[str]) -> None:
        self.file, self.names, self.count = file, names, 0

    def refuse(self, node: Any, what: str) -> NoReturn:
        raise errors.Unsupported(f"{self.file}:{node.lineno}: a kernel cannot have {what}")

    def visit(self, node: ast.AST) -> Any:
        is_other = isinstance(node, ast.stmt) and not isinstance(node, _STATEMENTS)
        if is_other or isinstance(node, ast.NamedExpr | ast.Yield | ast.YieldFrom | ast.Await):
            self.refuse(node, f"`{ast.unparse(node).splitlines()[0]}`")
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            self.refuse(node, "an assignment to an attribute")
        if isinstance(node, ast.For | ast.While) and node.orelse:
            self.refuse(node, "a loop with an `else`")
        if not isinstance(node, _SCOPES):
            return super().visit(node)
        outer = self.names
        if isinstance(node, ast.Lambda):
            node.args = self.visit(node.args)
            self.names = outer - _names_in(node.args)
            node.body = self.visit(node.body)
        else:
            for loop in node.generators:
                loop.iter = self.visit(loop.iter)
                self.names = self.names - _assigned([loop.target])
                loop.ifs = [self.visit(each) for each in loop.ifs]
            for field in {"elt", "key", "value"} & set(node._fields):
                setattr(node, field, self.visit(getattr(node, field)))
        self.names = outer
        return node

    def statements(self, body: list[ast.stmt]) -> list[ast.stmt]:
        results = [self.visit(each) for each in body]
        return [each for result in results for each in (result if isinstance(result, list) else [result])]

    def block(self, body: list[ast.stmt], *parameters: str) -> tuple[ast.stmt, ast.expr]:
        """A function of these statements, and its name."""
        statements = self.statements(body)
        self.count += 1
        return _definition(f"{_FRAME}_{self.count}", statements, *parameters), _name(f"{_FRAME}_{self.count}")

    @staticmethod
    def changed(node: ast.AST) -> ast.expr:
        return ast.Tuple([ast.Constant(name) for name in sorted(_assigned([node]))], ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id not in self.names:
            return node if node.id.startswith(_FRAME) else _call("watch", node, node)
        return ast.copy_location(ast.Subscript(_name(_FRAME), ast.Constant(node.id), node.ctx), node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        return self.visit(ast.copy_location(ast.Assign([node.target], node.value) if node.value else ast.Pass(), node))

    def visit_If(self, node: ast.If) -> list[ast.stmt]:
        changed = self.changed(node)
        (first, then), (second, otherwise) = self.block(node.body), self.block(node.orelse)
        return [first, second, _statement("if_", node, self.visit(node.test), then, otherwise, changed)]

    def visit_While(self, node: ast.While) -> list[ast.stmt]:
        changed = self.changed(node)
        definition, body = self.block(node.body)
        return [definition, _statement("while_", node, _later(self.visit(node.test)), body, changed)]

    def visit_For(self, node: ast.For) -> list[ast.stmt]:
        changed, item, items = self.changed(node), f"{_FRAME}_item", node.iter
        take = ast.copy_location(ast.Assign([node.target], _name(item)), node.target)
        definition, body = self.block([take, *node.body], item)
        if isinstance(items, ast.Call) and ast.unparse(items.func) == "range" and "range" not in self.names:
            return [definition, _statement("count", node, body, changed, *map(self.visit, items.args))]
        return [definition, _statement("unroll", node, body, self.visit(items))]

    def visit_Break(self, node: ast.Break) -> ast.stmt:
        return _statement("break_", node)

    def visit_Continue(self, node: ast.Continue) -> ast.stmt:
        return _statement("continue_", node)

    def visit_Return(self, node: ast.Return) -> ast.stmt:
        return _statement("return_", node, self.visit(node.value or ast.Constant(None)))

    def visit_IfExp(self, node: ast.IfExp) -> ast.expr:
        return _call(
            "choose", node, self.visit(node.test), _later(self.visit(node.body)), _later(self.visit(node.orelse))
        )

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        *others, result = [self.visit(each) for each in node.values]
        for each in reversed(others):
            result = _call("and_" if isinstance(node.op, ast.And) else "or_", node, each, _later(result))
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> ast.AST:
        return (
            _call("not_", node, self.visit(node.operand)) if isinstance(node.op, ast.Not) else self.generic_visit(node)
        )

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        if len(node.ops) == 1:
            return self.generic_visit(node)
        self.count += 1
        middle = f"{_FRAME}_{self.count}"  # which is computed once
        first = ast.copy_location(ast.Compare(node.left, node.ops[:1], [_name(middle)]), node)
        rest = ast.copy_location(ast.Compare(_name(middle), node.ops[1:], node.comparators[1:]), node)
        both = ast.copy_location(ast.BoolOp(ast.And(), [first, rest]), node)
        return self.visit(
            ast.copy_location(ast.Call(ast.Lambda(_parameters(middle), both), node.comparators[:1], []), node)
        )

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        node.func = _call("callee", node, node.func)
        return node


def _source_of(f: Any) -> ast.FunctionDef:
    if not isinstance(f, types.FunctionType) or f.__name__ == "<lambda>":
        raise errors.TypeError(f"a kernel is made of a function with `def`, and not of {f!r}")
    try:
        lines, first = inspect.getsourcelines(f.__code__)
    except OSError as error:
        raise errors.Unsupported(f"Python has not kept the source of {f.__name__}: define it in a file") from error
    is_nested = lines[0][0].isspace()
    tree = ast.increment_lineno(ast.parse("if 1:\n" * is_nested + "".join(lines)), first - 1 - is_nested)
    definition: Any = tree.body[0]
    return definition.body[0] if is_nested else definition


def rewritten(f: Any) -> tuple[Callable[[Any], None], bool]:
    """The body of `f` as a function of a `Frame`, and whether it may return before its last statement."""
    definition, code = _source_of(f), f.__code__
    returns_early = any(
        isinstance(node, ast.Return) and node is not definition.body[-1] for node in _walk(definition.body)
    )
    rewriter = _Rewriter(code.co_filename, _names_in(definition.args) | _assigned(definition.body))
    inner = _definition(code.co_name, rewriter.statements(definition.body), _FRAME)
    # Inside a function that has their names, what `f` has captured compiles as captured again.
    module = ast.fix_missing_locations(ast.Module([_definition("outer", [inner], *code.co_freevars)], []))
    made = compile(module, code.co_filename, "exec")
    for _ in ("outer", "inner"):
        made = next(each for each in made.co_consts if isinstance(each, types.CodeType))
    cells = dict(zip(code.co_freevars, f.__closure__ or ()))
    closure = tuple(cells[name] for name in made.co_freevars)
    return types.FunctionType(made, f.__globals__, closure=closure), returns_early
