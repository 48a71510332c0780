"""The form that a kernel with barriers needs on PoCL, which runs a group as loops over its threads between barriers.

Where only some ways through a kernel pass a barrier, PoCL copies the code in which they meet, once for each edge that
leads there, and all threads then go to the copy that the first one chose. That is wrong if threads may take different
edges, as they do once LLVM has merged the end of an inner branch with the end of the outer one:

    if (all) { barrier; if (thread < n) a; }      =>      if (all) { barrier; if (thread < n) a; barrier; }

PoCL also adds barriers of its own, to every innermost loop that it can prove all threads to run. `OPENING` denies it
the proof. Without it a matrix product is wrong for the reason above, and takes 25 s to build.

And it takes a variable that is only written through cast pointers for the same in all threads, whose pointers then all
lead to the first thread's copy.
"""

from dataclasses import replace

from sdfg.ir.nodes import Body, Break, For, IfElse, Let, Map, Statement, While
from sdfg.ir.threads import Barrier
from sdfg.ir.uniformity import has_barriers

OPENING = "if (get_local_id(1)) return;"  # groups have one dimension, so no thread does


def padded(length: int) -> int:
    """Of a thread's own array. LLVM may give one of even length a wider type, and reach it through casts."""
    return length | 1


def sealed(body: Body) -> Body:
    """Every way out of it, and out of each branch and loop inside it that has barriers, passes a barrier last."""
    body = _inside(body)
    is_open = has_barriers(body) and not isinstance(body[-1], Barrier | Break)
    return (*body, Barrier()) if is_open else body


def _inside(body: Body) -> Body:
    return tuple(new for old in body for new in _statement(old))


def _statement(statement: Statement) -> Body:
    match statement:
        case Break():  # of a loop with barriers, which all threads leave together
            return (Barrier(), statement)
        case IfElse(_, body, otherwise):
            return (replace(statement, body=sealed(body), otherwise=sealed(otherwise)),)
        case Let() | Map(()):
            return (replace(statement, body=_inside(statement.body)),)
        case For() | While() | Map() if has_barriers(statement.body):
            return (replace(statement, body=sealed(statement.body)),)
    return (statement,)
