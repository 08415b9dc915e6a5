"""Rewrite a factor's code, so that arithmetic is in floats and what it learns from the rows is kept."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterable
from types import CodeType
from typing import Any

_BIT_OPERATORS = (ast.BitAnd, ast.BitOr, ast.LShift, ast.RShift)


class _Rewriter(ast.NodeTransformer):
    """Routes the parts of an expression through the hooks of `Evaluation`.

    A column's name gives floats, except where labels, bits or positions are meant.
    """

    def __init__(self, columns: Collection[str], summaries: Collection[str]) -> None:
        self.columns, self.summaries = columns, summaries
        self.names: set[str] = set()
        self._as_stored = False

    @staticmethod
    def _hook(name: str, *arguments: Any) -> ast.expr:
        nodes = [ast.Constant(one) if isinstance(one, str) else one for one in arguments]
        return ast.Call(ast.Attribute(ast.Name("__hooks__", ast.Load()), name, ast.Load()), nodes, [])

    def _stored(self, node: ast.expr) -> Any:
        """Visit a node that, if it is a column, keeps its type."""
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "Q" and node.args:
            node = node.args[0]
        if isinstance(node, ast.Name) and node.id in self.columns:
            return self._hook("stored", node.id)
        return self.visit(node)

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, (ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)):
            # Their bodies run once for each row, and are left as they are.
            self.names |= {name.id for name in ast.walk(node) if isinstance(name, ast.Name)}
            return node
        if not isinstance(node, (ast.Call, ast.Attribute, ast.Subscript)):
            return super().visit(node)
        key = ast.unparse(node)
        if key in self.summaries:
            return self._hook("recall", key)
        return self._hook("remember", key, super().visit(node))

    def visit_Name(self, node: ast.Name) -> Any:
        self.names.add(node.id)
        return self._hook("stored", node.id) if self._as_stored and node.id in self.columns else node

    def visit_BinOp(self, node: ast.BinOp) -> Any:
        visit = self._stored if isinstance(node.op, _BIT_OPERATORS) else self._floats
        return ast.BinOp(visit(node.left), node.op, visit(node.right))

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Any:
        visit = self._stored if isinstance(node.op, ast.Invert) else self._floats
        return ast.UnaryOp(node.op, visit(node.operand))

    def _floats(self, node: ast.expr) -> Any:
        """Visit an operand, which as a comparison or a date's year would not be a float."""
        has_rows = any(isinstance(name, ast.Name) and name.id in self.columns for name in ast.walk(node))
        return (
            self._hook("floats", self.visit(node)) if has_rows and not self._as_stored else self.visit(node)
        )

    def visit_Subscript(self, node: ast.Subscript) -> Any:
        value, before, self._as_stored = self.visit(node.value), self._as_stored, True
        position, self._as_stored = self.visit(node.slice), before
        return ast.Subscript(value, position, node.ctx)

    def visit_Attribute(self, node: ast.Attribute) -> Any:
        visit = self._stored if node.attr in ("astype", "map") else self.visit
        return ast.Attribute(visit(node.value), node.attr, node.ctx)

    def visit_Call(self, node: ast.Call) -> Any:
        key, name = ast.unparse(node), ast.unparse(node.func)
        takes_labels = name in ("C", "hashed", "pd.Categorical") or name.endswith((".where", ".mask"))
        arguments = [
            self._stored(argument) if takes_labels and position == 0 else self.visit(argument)
            for position, argument in enumerate(node.args)
        ]
        function = self._hook("with_state", key, self.visit(node.func))
        return ast.Call(function, arguments, [self.visit(keyword) for keyword in node.keywords])


def compile_factor(
    code: str, columns: Collection[str], summaries: Collection[str]
) -> tuple[CodeType, set[str]]:
    """Return code that calls the `Evaluation` named ``__hooks__``, and the other names that it reads."""
    rewriter = _Rewriter(columns, summaries)
    tree = ast.fix_missing_locations(rewriter.visit(ast.parse(code, mode="eval")))
    return compile(tree, "<formula>", "eval"), rewriter.names


def names_in(codes: Iterable[str], summaries: Collection[str] = ()) -> set[str]:
    """Return the names that factors read, outside the parts whose values are among `summaries`."""
    rewriter = _Rewriter((), summaries)
    for code in codes:
        rewriter.visit(ast.parse(code, mode="eval"))
    return rewriter.names
