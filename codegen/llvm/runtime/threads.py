"""The thread pool: `sdfg_parallel(task, context, count, grain, scratch_bytes)`.

A job is cut into pieces, and each thread is dealt a contiguous share of them: the same share for the same job, so
that it finds its data in its own cache. A thread takes pieces from the front of its share, then from the back of the
others'. The caller waits for pieces and never for threads, so one that is asleep or descheduled just loses its share.

A claimed piece keeps its job alive until it is reported. Threads therefore read the job only after a claim, and one
that comes late can do no harm: it finds nothing, or a piece of the next job.
"""

from enum import IntEnum

from sdfg.codegen.llvm.cpu import Cpu
from sdfg.codegen.llvm.runtime.memory import ALIGNMENT, LARGEST
from sdfg.codegen.llvm.runtime.words import LINE_WORDS, WORD_BYTES, Code, Module, Word

MAX_THREADS = 1024
_PIECES_PER_THREAD = 32  # more pieces balance better, and cost an atomic operation each
_WAKE_FANOUT = 4  # a wake is a system call, so the threads share that work as a tree
_SPINS_PER_YIELD = 256  # yielding lets another process that wants this core have it
_SPIN_NANOSECONDS = 300_000  # longer than the Python between two calls, and than a wake
_NAPS_PER_WAIT = 32
_SHORTEST_NAP_NANOSECONDS, _LONGEST_NAP_NANOSECONDS = 100_000, 20_000_000
_HALF = 32
_MASK_WORDS = 16  # of a `cpu_set_t`


class Team(IntEnum):
    """The words of `sdfg_team`, grouped into cache lines by who writes them."""

    THREADS = 0  # how many a job may use, the caller included
    WORKERS = 1  # how many have been started
    BUSY = 2

    TASK = LINE_WORDS
    CONTEXT = TASK + 1
    SHARES = TASK + 2
    PIECE_ITEMS = TASK + 3
    LONGER_PIECES = TASK + 4  # this many pieces have one more item
    SCRATCH = TASK + 5
    SCRATCH_STRIDE = TASK + 6
    FLOAT_MODE = TASK + 7  # the caller's: each thread has its own way with subnormals, which libraries may change

    UNFINISHED = 2 * LINE_WORDS
    MEMBERS = 3 * LINE_WORDS
    WORDS = MEMBERS + MAX_THREADS * LINE_WORDS


class Member(IntEnum):
    """The words of one thread. Thread 0 is the caller."""

    SHARE = 0  # the first unclaimed piece in the lower half, and the end in the upper
    ASLEEP = 1
    ALARM = 2  # a lock that the thread sleeps on
    HANDLE = 3
    AVOIDS = 4  # one more than the number of the CPU that it was last told to keep off


def define(module: Module, cpu: Cpu) -> None:
    module.data("sdfg_team", Team.WORDS)
    with module.function("sdfg_spin", 1) as (code, member):
        _spin(code, member, cpu)
    with module.function("sdfg_work", 1) as (code, thread):
        _wake_children(code, thread, cpu)
        _work(code, thread, cpu)
    with module.function("sdfg_worker", 1) as (code, thread):
        _worker(code, thread)
    with module.function("sdfg_share", 6) as (code, *arguments):
        _share(code, cpu, *arguments)
    with module.function("sdfg_parallel", 5) as (code, *arguments):
        holder = code.stack(2)
        holder[0] = holder[1] = 0
        failed = code.call("sdfg_share", *arguments, holder)
        code.call("sdfg_release", holder[0])
        code.return_(failed)


def _share(
    code: Code, cpu: Cpu, task: Word, context: Word, count: Word, grain: Word, scratch_bytes: Word, holder: Word
) -> None:
    """As `sdfg_parallel`, but the scratch stays with the holder for the next job: see `sdfg_reserve`."""
    team = code.data("sdfg_team")
    with code.if_(count <= 0):
        code.return_(0)
    with code.if_(scratch_bytes & -(LARGEST // MAX_THREADS)):
        code.return_(1)
    threads = team.load_atomic(Team.THREADS)
    grain = grain.at_least(1)
    shared = code.variable(0)
    with code.if_((count > grain) & (threads > 1)):
        shared.set(team.update(Team.BUSY, "xchg", 1) ^ 1)

    # Any worker that was ever started may steal a piece, so each needs scratch.
    stride = (scratch_bytes + (ALIGNMENT - 1)) & -ALIGNMENT
    scratch, failed = code.variable(0), code.variable(0)
    with code.if_(stride):
        scratch.set(
            code.call("sdfg_reserve", holder, stride * shared.choose(threads.at_least(team[Team.WORKERS] + 1), 1))
        )
        failed.set(scratch.equals(0).choose(1, 0))
    with code.if_(shared):
        with code.if_(failed.equals(0)):
            team[Team.TASK] = task
            team[Team.CONTEXT] = context
            team[Team.SCRATCH] = scratch
            team[Team.SCRATCH_STRIDE] = stride
            if cpu.x86:
                code.intrinsic("llvm.x86.sse.stmxcsr", team.at(Team.FLOAT_MODE))
            _deal(code, count, grain, threads)
            code.call("sdfg_work", 0)
            _wait(code)
        team.publish(Team.BUSY, 0)
    with code.if_((shared | failed).equals(0)):
        task(context, 0, count, scratch)
    code.return_(failed)


def _deal(code: Code, count: Word, grain: Word, threads: Word) -> None:
    team = code.data("sdfg_team")
    most_pieces = (count - 1) // grain + 1
    shares = threads.at_most(most_pieces)
    share = (most_pieces // shares).at_most(_PIECES_PER_THREAD)
    pieces = share * shares
    team.publish(Team.SHARES, shares)  # threads that come late read it before any claim
    team[Team.PIECE_ITEMS] = count // pieces
    team[Team.LONGER_PIECES] = count % pieces
    team[Team.UNFINISHED] = pieces
    # Backwards, so that a thread which sees its own share also sees those of the threads that it wakes.
    with code.range(0, shares) as index:
        thread = shares - index - 1
        first = thread * share
        _member(code, thread).publish(Member.SHARE, ((first + share) << _HALF) | first)
    code.fence()
    # If a thread fails to start, the others steal its share.
    with code.range(team[Team.WORKERS] + 1, shares) as thread:
        code.call("pthread_create", _member(code, thread).at(Member.HANDLE), 0, code.function("sdfg_worker", 1), thread)
        team[Team.WORKERS] = thread


def _wait(code: Code) -> None:
    """Spin at first. In a long wait take naps, each too short beside that wait to matter, and leave the core free."""
    since = code.variable(0)
    with code.loop() as finished:
        code.goto_if(code.call("sdfg_spin", 0), finished)
        code.call("sdfg_check_signals")
        now = code.call("sdfg_clock")
        since.set(since.choose(since, now))
        nap = ((now - since) // _NAPS_PER_WAIT).at_most(_LONGEST_NAP_NANOSECONDS)
        with code.if_(nap > _SHORTEST_NAP_NANOSECONDS):
            code.call("usleep", nap // 1000)


def _wake_children(code: Code, thread: Word, cpu: Cpu) -> None:
    first = thread * _WAKE_FANOUT + 1
    with code.range(first, (first + _WAKE_FANOUT).at_most(code.data("sdfg_team").load_atomic(Team.SHARES))) as child:
        member = _member(code, child)
        with code.if_(member.load_atomic(Member.ASLEEP)), code.if_(member.update(Member.ASLEEP, "xchg", 0)):
            if "linux" in cpu.triple:
                _keep_off_this_cpu(code, member)
            code.call("PyThread_release_lock", member[Member.ALARM])


def _keep_off_this_cpu(code: Code, member: Word) -> None:
    """Linux often queues a woken thread behind its waker though a core is idle, and leaves it there a while."""
    here = code.call("sched_getcpu") & (_MASK_WORDS * 64 - 1)
    with code.if_(member[Member.AVOIDS].differs(here + 1)):
        member[Member.AVOIDS] = here + 1
        mask = code.stack(_MASK_WORDS)
        with code.if_((code.call("sched_getaffinity", 0, _MASK_WORDS * WORD_BYTES, mask) & 1).equals(0)):
            mask[here >> 6] &= (code.variable(1) << (here & 63)) ^ -1
            code.call("pthread_setaffinity_np", member[Member.HANDLE], _MASK_WORDS * WORD_BYTES, mask)


def _work(code: Code, thread: Word, cpu: Cpu) -> None:
    team = code.data("sdfg_team")
    shares = team.load_atomic(Team.SHARES)
    with code.range(0, shares) as distance:
        member = _member(code, (thread + distance) % shares)
        done = code.variable(0)
        with code.loop() as empty:
            code.goto_if(_is_empty(member.load_atomic(Member.SHARE)), empty)
            share = member.update(Member.SHARE, "add", distance.choose(-1 << _HALF, 1))
            code.goto_if(_is_empty(share), empty)
            piece = distance.choose(_end(share) - 1, _first(share))
            items, longer = team[Team.PIECE_ITEMS], team[Team.LONGER_PIECES]
            begin = piece * items + piece.at_most(longer)
            end = begin + items + (piece < longer).choose(1, 0)
            if cpu.x86:
                with code.if_(thread):
                    code.intrinsic("llvm.x86.sse.ldmxcsr", team.at(Team.FLOAT_MODE))
            team[Team.TASK](team[Team.CONTEXT], begin, end, team[Team.SCRATCH] + thread * team[Team.SCRATCH_STRIDE])
            done.set(done + 1)
        with code.if_(done):
            team.update(Team.UNFINISHED, "sub", done)


def _worker(code: Code, thread: Word) -> None:
    member = _member(code, thread)
    alarm = code.call("PyThread_allocate_lock")
    with code.if_(alarm.equals(0)):
        code.return_()
    member[Member.ALARM] = alarm
    code.call("PyThread_acquire_lock", alarm, 1)
    with code.loop():
        code.call("sdfg_work", thread)
        with code.if_(code.call("sdfg_spin", member).equals(0)):
            # Whoever clears ASLEEP decides: another thread rings the alarm, this one stays awake.
            member.update(Member.ASLEEP, "xchg", 1)
            sleep = code.variable(1)
            with code.if_(_has_work(member)):
                sleep.set(member.update(Member.ASLEEP, "xchg", 0) ^ 1)
            with code.if_(sleep):
                code.call("PyThread_acquire_lock", alarm, 1)


def _spin(code: Code, member: Word, cpu: Cpu) -> None:
    """Wait briefly until `member` has work, or, if it is null, until the job is finished. Gives 0 if time ran out."""
    watched = member.choose(member.at(Member.SHARE), code.data("sdfg_team").at(Team.UNFINISHED))
    deadline = code.variable(0)
    with code.loop():
        with code.range(0, _SPINS_PER_YIELD):
            word = watched.load_atomic(0)
            with code.if_(member.choose(_is_empty(word).choose(1, 0), word).equals(0)):
                code.return_(1)
            if cpu.x86:
                code.intrinsic("llvm.x86.sse2.pause")
            else:
                code.intrinsic("llvm.aarch64.hint", 1)  # yield
        now = code.call("sdfg_clock")
        deadline.set(deadline.choose(deadline, now + _SPIN_NANOSECONDS))
        with code.if_(now > deadline):
            code.return_(0)
        code.call("sched_yield")


def _member(code: Code, thread: Word) -> Word:
    return code.data("sdfg_team").at(thread * LINE_WORDS + Team.MEMBERS)


def _first(share: Word) -> Word:
    return share & ((1 << _HALF) - 1)


def _end(share: Word) -> Word:
    return share >> _HALF


def _is_empty(share: Word) -> Word:
    return _first(share) >= _end(share)


def _has_work(member: Word) -> Word:
    share = member.load_atomic(Member.SHARE)
    return _first(share) < _end(share)
