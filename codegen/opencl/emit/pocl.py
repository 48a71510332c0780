"""The form that a kernel with barriers needs on PoCL, which runs the code between barriers as loops over threads.

Once LLVM has tidied a kernel, PoCL 3 gets each of these wrong, though OpenCL allows them:

- Where only some ways through a kernel pass a barrier, it copies the code in which they meet, once for each edge that
  leads there, and all threads go to the copy that the first one chose. So a branch or loop with barriers ends in one.
- It adds such barriers itself, to each innermost loop that it can prove all threads to run. `OPENING` denies it the
  proof, which also makes a matrix product build 30 times as fast.
- A branch that comes straight after a barrier may be decided once for all threads. So a `Mark` follows each barrier,
  and each place where PoCL adds one: the start of a branch or loop with barriers, and whatever comes after it.
- A variable that is only written through cast pointers is taken for the same in all threads, and those pointers then
  lead to the first thread's copy. Hence `padded`.
"""

from dataclasses import dataclass, replace

from sdfg.ir.nodes import Body, Break, For, IfElse, Let, Map, Statement, While
from sdfg.ir.threads import Barrier
from sdfg.ir.uniformity import has_barriers

OPENING = "if (get_local_id(1)) return; volatile int mark;"  # groups have one dimension, so no thread returns
MARK = "mark = __LINE__;"


@dataclass(frozen=True)
class Mark(Statement):
    """Does nothing, but stays in its place."""


def padded(length: int) -> int:
    """Of a thread's own array. LLVM may give one of even length a wider type, and reach it through casts."""
    return length | 1


def sealed(body: Body) -> Body:
    """The body of a kernel, or of a branch or loop."""
    if not has_barriers(body):
        return _inside(body)
    is_open = not isinstance(body[-1], Barrier | Break)
    return Mark(), *_inside((*body, *[Barrier()] * is_open))


def _inside(body: Body) -> Body:
    return tuple(new for old in body for new in _statement(old))


def _statement(statement: Statement) -> Body:
    match statement:
        case Barrier():
            return statement, Mark()
        case Break():  # of a loop with barriers, which all threads leave together
            return Barrier(), statement
        case IfElse(_, body, otherwise):
            branch = replace(statement, body=sealed(body), otherwise=sealed(otherwise))
            return branch, *[Mark()] * has_barriers((branch,))
        case Let() | Map(()):
            return (replace(statement, body=_inside(statement.body)),)
        case For() | While() | Map() if has_barriers(statement.body):
            return replace(statement, body=sealed(statement.body)), Mark()
    return (statement,)
