"""The constants that schedules are tuned by. Measured on AMD Zen 3 (AVX2) unless stated."""

from sdfg.ir.types import DType, working_dtype

CACHE_LINE = 64

# Threads. Work is counted in scalar operations and accesses (`cost.work`), of which about 8 take a cycle.
OPERATIONS_PER_CYCLE = 8
GRAIN = 48_000  # the least work that pays for handing it to another thread
ENOUGH_PIECES = 128  # outer axes are given to the threads until there are this many iterations
FEW_PIECES = 16  # with fewer, the loops inside are shared too
WORTH_A_PASS = 8 * GRAIN  # the least work of an inner loop that is taken out of its map to be shared
CHUNKS = 64  # into which a reduction is split for the threads
LEAST_CHUNK = 32  # iterations

# Lanes.
UNROLL = ((120, 4), (400, 2))  # a body with at most this much arithmetic takes this many vectors at once
ACCUMULATORS = 8  # vectors, over all the reductions of one loop
SHORT_STEP = 12  # a recurrence of one value with so little arithmetic takes as many
MAX_LANES = 128
UNROLLED_ARITHMETIC = 64  # in all the rows that a transposing loop takes at once
UNROLLED_STATEMENTS = 16  # a short inner loop is written out if that gives no more than this
UNROLLED_NEST = 6  # or so many times as much, with the loops inside it: enough for a product of 4 x 4 matrices
POINT_ELEMENTS = 64  # a lane takes up to this many neighbouring elements by itself
LONGEST_RUN = 8  # neighbours that a longer one takes at once, where the lanes would gather them
PRIVATE_ELEMENTS = 1024  # the longest array of which each lane may have its own
NARROW_LANES = 8  # at most, between the wide vectors and the scalars that stand in for a masked tail
GATHER, SCATTER = 0.75, 1.5  # cycles for each lane
TRUNCATION = 5  # of a float to int64 before AVX-512, with its checks and its ways out of the vector and back
SHUFFLED = 0.4  # of those, where the lanes take neighbouring elements together
COLLIDING, SAME_SET_BYTES = 4, 1024  # and where they lie a multiple of this apart, so that they evict one another
SHORT_ROW, JOINED_ROWS, MANY_ROWS = 40, 64, 1024  # rows up to this long are joined by so many, if there are enough
UNEVEN = 4  # how much dearer a loop is whose length differs between the lanes
LATENCY = 3  # how much longer an operation on floats takes when the next must wait for it
MASKED_TAIL, ACROSS_LANES = 12, 10  # cycles

# Reductions.
SEARCH_BLOCK = 1024  # elements between two looks at whether `any` or `all` is decided
SEARCH_START = 16_384  # elements that one thread tries alone, since those often decide it
PROBED_BLOCK, LEAST_PROBED = 256, 64  # bools that argmax tests together, in rows of at least that length
LONG_SEARCH, SEARCH_CHUNK = 768, 256  # from this length on, argmax looks only into one chunk of at least that
JAMMED_ROWS = 4  # of a matrix-vector product
STRIP_BYTES = 4096  # of the columns that are reduced together
STRIP_SHARE, LEAST_STRIP_BYTES = 0.5, 256  # of the second-level cache, for the columns' own arrays; on Zen 5
NARROW_ROW_VECTORS = 8  # rows up to this wide need no strips
STRIP_ROWS = 8  # read side by side; the prefetchers follow this many streams

# Rows are staggered in blocks of between so many, of which each core should get a few.
STAGGERED_ROWS, STAGGERED_BLOCKS = (4, 32), 8

ALIGNED_LOADS, ALIGNED_VECTORS = 3, 32  # a row of so many vectors is aligned, if that helps so many loads

# Stores bypass the caches for outputs of at least this share of the last level, in rows of at least this many bytes.
STREAM_SHARE, STREAM_ROW_BYTES = 0.5, 1024

# Matrix products.
DEPTH_BYTES = 1024  # of one row of the left operand, in one block of the depth
PACKED_SHARE = 0.5  # of the second-level cache, for the packed block of the right operand
STREAM_ROWS = 256  # up to which the next block of a packed constant is fetched ahead
STREAM_BLOCK_SHARE = 0.125  # of the second-level cache, for such a block; nothing fetches a kernel's first one
WHOLE_DEPTH_BYTES = 6144  # a packed constant up to this deep is not cut, if the left operand needs no copy either
BLOCK_COLUMNS = 512  # at most, in that block
BLOCK_ROWS = 512  # at most, whose sums wait between blocks of the depth
WHOLE_DEPTH_GROWTH = 4  # of both, where no sums or few sums wait
UNPACKED_ROWS = 16  # up to which a right operand with near strides is read in place
LEAST_DEPTH = 256  # of a chunk, where the threads share the depth
HALVED_DEPTH_BYTES, HALVED_ROWS = 512, 64  # from which only half of a symmetric product is computed
# To bring an element of an operand to one more core. Rows cost more: they, and the results, tend to lie in some core.
LEFT_FETCH_CYCLES, RIGHT_FETCH_CYCLES, CONSTANT_FETCH_CYCLES = 0.5, 0.3, 0.06
WINDOW_TAPS = 128  # at most, in a depthwise convolution whose rows run together
WINDOW_ROWS = (8, 7, 6, 4)  # that may do so
DOT_ROWS, DOT_VECTORS = 4, 4  # up to so many rows, of at least so many vectors, take their lanes along the depth
UNTILED_ROWS = 3  # up to which a wide right operand is read in strips of columns, as by a vector
FEW_ROWS, SHALLOW_DEPTH_BYTES = 48, 256  # up to so many rows, packing takes most of the time, and blocks are this deep
ROWS_AHEAD = 3  # of the one that is being packed, which is fetched meanwhile
MAX_TILE_VECTORS = 5
STAGED_TILES = 8  # register tiles of the left operand that are copied together, when it cannot be read in place
MAX_TILE_ROWS = 8  # each row needs an address register
NEAR_STRIDE_BYTES = 512  # an operand with at most this stride along the depth is read in place
FUSED_OVERLAP = 8  # at most one in this many rows is done twice, to make all tiles of rows full
FUSED_ROWS = (64, 48, 32, 16)  # that may run together when products are fused with row-wise work


def lanes_of(dtype: DType, vector_bytes: int) -> int:
    return vector_bytes // working_dtype(dtype).itemsize
