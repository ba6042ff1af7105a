"""Tells an engine that is used once, as at start-up, from one that keeps its connections."""

import ast

from idlegap.connections.settings.python_values import last_name

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_MAY_GO_ON = (ast.While, ast.For, ast.AsyncFor, ast.Yield, ast.Global, ast.Nonlocal, *_SCOPES)


def _brief_uses(scope: ast.AST) -> list[ast.expr]:
    """Return each `x` that is used as in `with x.connect():`, `x.dispose()` or `create_all(x)`."""
    uses: list[ast.expr] = []
    for node in ast.walk(scope):
        call = node.context_expr if isinstance(node, ast.withitem) else node
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
            continue
        if call.func.attr == "dispose" or (call is not node and call.func.attr in ("connect", "begin")):
            uses.append(call.func.value)
        elif call.func.attr == "create_all":
            uses += [*call.args, *(keyword.value for keyword in call.keywords)]
    return uses


def is_used_once(engine: ast.Call, module: ast.Module) -> bool:
    """Return whether the engine is made, used and dropped in one place that has no loop."""
    functions = [node for node in ast.walk(module) if isinstance(node, _SCOPES) and engine in ast.walk(node)]
    scope = functions[-1] if functions else next(line for line in module.body if engine in ast.walk(line))
    inside = [node for node in ast.walk(scope) if node is not scope]
    if any(isinstance(node, _MAY_GO_ON) for node in inside):
        return False
    brief = _brief_uses(scope)
    targets = [node.targets[0] for node in inside if isinstance(node, ast.Assign) and node.value is engine]
    if not (functions and targets and isinstance(targets[0], ast.Name)):
        return engine in brief
    named = (node for node in inside if isinstance(node, ast.Name) and node.id == last_name(targets[0]))
    return all(node in brief for node in named if node is not targets[0])
