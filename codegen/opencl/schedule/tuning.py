"""The constants of the OpenCL schedule. They were chosen on NVIDIA's H100 and H200."""

GROUP = 256  # threads in a work-group, unless one row needs more
THREADS_PER_UNIT = 2048  # that one compute unit holds at once
VECTOR_BYTES = 16  # the widest access
WIDEST = 8  # elements in a vector
STEPS = 4  # vectors that a thread loads before it uses the first
HELD = 32  # elements of a row that one thread may keep in registers
PRIVATE_ELEMENTS = 64  # a thread's larger arrays go to global memory
SHORT = 16  # a loop below this length is not worth sharing among threads

# Symbolic lengths are rounded up to one of these. A job below DETAILED operations is not worth that many variants.
LENGTHS = (16, 32, 64, 256, 1024, 2048, 4096, 8192, 16384, 32768)
FEW_LENGTHS = (256,)
DETAILED = 1 << 18
DATA_LENGTH = 1 << 22  # assumed of a length that comes from data

ONE_GROUP = 1 << 17  # operations that one work-group does in about the time of a launch
SERIAL = 256  # operations that one thread does in that time
CHUNK = 8192  # elements of a long row that go to one work-group
LONG_ROW = 1 << 17  # is cut into chunks however many rows there are
COLUMNS = 32  # that one work-group walks down side by side
COLUMN_STEPS = 64  # elements of a long column that go to one thread
SUM_BLOCK = 1024  # terms that one thread may add one after another
SHORTEST_JOINED = 256  # argmax takes two passes over a row up to this length

TRANSPOSED_TILE = 64

# Kernels that are launched as one may have this many arrays and bytes of shared memory between them.
SIDE_BY_SIDE_ARRAYS, SIDE_BY_SIDE_BYTES = 32, 4096

TALLY_BYTES = 16384  # of the shared memory that a work-group tallies in
TALLY_COPIES = 32  # at most, of each element there
TALLY_PIECES = (32768, 8192, 2048)  # iterations for one such group: the most that leave no unit idle

# A matrix product's tile, by the length of one side: the threads along that side, and the elements for each.
TILE_SIDES = {16: (8, 2), 32: (8, 4), 64: (16, 4), 128: (16, 8)}
TILE_DEPTH = 16  # half that for elements of 8 bytes
THINNEST = 4  # a product with fewer rows or columns is a set of dot products
SMALLEST_PRODUCT = 64  # and so is one with fewer results
SPLIT_DEPTH = 128  # the least depth for one work-group, where tiles are too few to fill the device
SPLIT_GROUPS = 6  # for each unit, at most, when they share the depth
BETWEEN_KERNELS = 1 << 30  # bytes that the parts of one map may pass to one another

# On tensor cores, as `tensor_cores.Shape`: where each warp multiplies for itself, and where four do together.
WARP_TILES = ((128, 128, 64, 64, 32, 3, 0), (64, 64, 32, 32, 32, 4, 0))
GROUP_TILES = (
    (128, 256, 16, 256, 64, 4, 1),
    (128, 128, 16, 128, 64, 3, 0),
    (64, 128, 16, 128, 64, 4, 0),
    (64, 64, 16, 64, 64, 6, 1),
)
TENSOR_SPLIT_DEPTH = 8  # times SPLIT_DEPTH
WORTH_A_COPY = 256  # rows or columns that multiply a factor which is gathered or unaligned

ATTENTION_ROWS = 64  # queries for one work-group
ATTENTION_KEYS = 64  # in one tile
ATTENTION_DEPTHS = (32, 64, 128)  # that keys and values are filled up to
WORTH_SKIPPING = 512  # with more keys, a look at the values pays for leaving out the hidden ones

SORTED_BY_THREAD = 8  # elements; a power of two
SORTED_BY_GROUP = 4096
RADIX_LEVELS = 4  # a radix sort beats this many levels of merges, and one more for each byte of a key
RADIX_BYTES = 96  # of keys and places for each of its threads
