// Line for line what the kernels of examples/kernels.py and work_items.py say in Python.

kernel void copy(global const float4 *restrict x, global float4 *restrict out) {
    out[get_global_id(0)] = x[get_global_id(0)];
}

kernel void transpose(global const float *restrict x, global float *restrict out, int height, int width) {
    local float tile[32][33];
    int top = get_group_id(1) * 32, left = get_group_id(0) * 32, column = get_local_id(0);
    for (int row = get_local_id(1); row < 32; row += 8)
        if (top + row < height && left + column < width) tile[row][column] = x[(top + row) * width + left + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int row = get_local_id(1); row < 32; row += 8)
        if (left + row < width && top + column < height) out[(left + row) * height + top + column] = tile[column][row];
}

kernel void small_transpose(global const float *restrict x, global float *restrict out, int height, int width) {
    local float tile[16][17];
    int down = get_local_id(1), across = get_local_id(0), row = get_global_id(1), column = get_global_id(0);
    if (row < height && column < width) tile[down][across] = x[row * width + column];
    barrier(CLK_LOCAL_MEM_FENCE);
    row = get_group_id(0) * 16 + down, column = get_group_id(1) * 16 + across;
    if (row < width && column < height) out[row * height + column] = tile[across][down];
}

kernel void histogram(global const uchar *restrict data, global int *restrict counts, int count) {
    local int bins[256];
    int own = get_local_id(0), first = get_group_id(0) * 256 * 64 + own;
    bins[own] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 0; step < 64; step++)
        if (first + step * 256 < count) atomic_add(&bins[data[first + step * 256]], 1);
    barrier(CLK_LOCAL_MEM_FENCE);
    atomic_add(&counts[own], bins[own]);
}

kernel void group_sums(global const float *restrict x, global float *restrict sums, int count) {
    local float partial[256];
    int own = get_local_id(0);
    partial[own] = get_global_id(0) < count ? x[get_global_id(0)] : 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int step = 128; step > 0; step /= 2) {
        if (own < step) partial[own] += partial[own + step];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (own == 0) sums[get_group_id(0)] = partial[0];
}

kernel void image_filter(global const float *restrict image, global const float *restrict weights,
                         global float *restrict out, int height, int width) {
    local float tile[20][20];
    int top = get_group_id(1) * 16 - 2, left = get_group_id(0) * 16 - 2;
    for (int row = get_local_id(1); row < 20; row += 16)
        for (int column = get_local_id(0); column < 20; column += 16)
            tile[row][column] = image[clamp(top + row, 0, height - 1) * width + clamp(left + column, 0, width - 1)];
    barrier(CLK_LOCAL_MEM_FENCE);
    if (get_global_id(1) < height && get_global_id(0) < width) {
        float total = 0;
        for (int row = 0; row < 5; row++)
            for (int column = 0; column < 5; column++)
                total += weights[row * 5 + column] * tile[get_local_id(1) + row][get_local_id(0) + column];
        out[get_global_id(1) * width + get_global_id(0)] = total;
    }
}

kernel void tiled_product(global const float *restrict a, global const float *restrict b, global float *restrict out,
                          int n) {
    local float left[16][16], right[16][16];
    int down = get_local_id(1), across = get_local_id(0), row = get_global_id(1), column = get_global_id(0);
    float total = 0;
    for (int start = 0; start < n; start += 16) {
        left[down][across] = row < n && start + across < n ? a[row * n + start + across] : 0;
        right[down][across] = start + down < n && column < n ? b[(start + down) * n + column] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < 16; k++) total += left[down][k] * right[k][across];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < n && column < n) out[row * n + column] = total;
}

kernel void doubling_scan(global const int *restrict x, global int *restrict out) {
    local int sums[256];
    int own = get_local_id(0);
    sums[own] = x[get_global_id(0)];
    for (int distance = 1; distance < 256; distance *= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int before = own >= distance ? sums[own - distance] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        sums[own] += before;
    }
    out[get_global_id(0)] = sums[own];
}

kernel void tree_scan(global const int *restrict x, global int *restrict out) {
    local int sums[256];
    int own = get_local_id(0), first = get_group_id(0) * 256;
    sums[own] = x[first + own], sums[own + 128] = x[first + own + 128];
    for (int level = 0; level < 8; level++) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int stride = 1 << level, at = (own + 1) * 2 * stride - 1;
        if (at < 256) sums[at] += sums[at - stride];
    }
    for (int level = 6; level >= 0; level--) {
        barrier(CLK_LOCAL_MEM_FENCE);
        int stride = 1 << level, at = (own + 1) * 2 * stride - 1;
        if (at + stride < 256) sums[at + stride] += sums[at];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    out[first + own] = sums[own], out[first + own + 128] = sums[own + 128];
}

kernel void bitonic_sort(global const float *restrict x, global float *restrict out) {
    local float values[256];
    int own = get_local_id(0);
    values[own] = x[get_global_id(0)];
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int size = 2; size <= 256; size *= 2)
        for (int distance = size / 2; distance > 0; distance /= 2) {
            int other = own ^ distance;
            if (other > own) {
                float low = values[own], high = values[other];
                if ((low > high) == ((own & size) == 0)) values[own] = high, values[other] = low;
            }
            barrier(CLK_LOCAL_MEM_FENCE);
        }
    out[get_global_id(0)] = values[own];
}

kernel void n_body(global const float *restrict bodies, global float *restrict out, int count) {
    local float tile[64][4];
    int own = get_local_id(0), i = get_global_id(0);
    float x = bodies[4 * i], y = bodies[4 * i + 1], z = bodies[4 * i + 2], ax = 0, ay = 0, az = 0;
    for (int start = 0; start < count; start += 64) {
        for (int part = 0; part < 4; part++) tile[own][part] = bodies[4 * (start + own) + part];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int j = 0; j < 64; j++) {
            float dx = tile[j][0] - x, dy = tile[j][1] - y, dz = tile[j][2] - z;
            float square = dx * dx + dy * dy + dz * dz + 0.01f, pull = tile[j][3] / (square * sqrt(square));
            ax += pull * dx, ay += pull * dy, az += pull * dz;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    out[3 * i] = ax, out[3 * i + 1] = ay, out[3 * i + 2] = az;
}

kernel void squared_tensors(global const float *restrict x, global float *restrict out) {
    int point = get_global_id(1) * 9, row = get_global_id(0) / 3, column = get_global_id(0) % 3;
    float total = 0;
    for (int k = 0; k < 3; k++) total += x[point + row * 3 + k] * x[point + k * 3 + column];
    out[point + get_global_id(0)] = total;
}

kernel void collatz(global const long *restrict starts, global long *restrict out) {
    long value = starts[get_global_id(0)], steps = 0;
    for (; value > 1; steps++) value = value % 2 ? 3 * value + 1 : value / 2;
    out[get_global_id(0)] = steps;
}

kernel void median_of_nine(global const float *restrict x, global float *restrict out) {
    float window[9];
    for (int i = 0; i < 9; i++) {
        float value = x[get_global_id(0) + i];
        int j = i;
        for (; j > 0 && window[j - 1] > value; j--) window[j] = window[j - 1];
        window[j] = value;
    }
    out[get_global_id(0)] = window[4];
}

kernel void row_sums(global const float *restrict x, global float *restrict out, int width) {
    local float partial[64];
    int own = get_local_id(0), row = get_group_id(0);
    float total = 0;
    for (int column = own; column < width; column += 64) total += x[row * width + column];
    partial[own] = total;
    for (int step = 32; step > 0; step /= 2) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (own < step) partial[own] += partial[own + step];
    }
    if (own == 0) out[row] = partial[0];
}

kernel void count_above(global const float *restrict x, global int *restrict count) {
    if (x[get_global_id(0)] > 0.9f) atomic_add(count, 1);
}
