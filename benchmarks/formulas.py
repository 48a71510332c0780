"""Whole programs as their users would write them in NumPy."""

import numpy as np

# Neural networks


def biased_gelu(x, bias):
    z = x + bias
    return 0.5 * z * (1 + np.tanh(0.7978845608 * (z + 0.044715 * z * z * z)))


def swiglu(gate, up):
    return gate / (1 + np.exp(-gate)) * up


def softmax(x):
    weights = np.exp(x - np.max(x, axis=-1, keepdims=True))
    return weights / np.sum(weights, axis=-1, keepdims=True)


def residual_rmsnorm(x, residual, gain):
    total = x + residual
    return total / np.sqrt(np.mean(total * total, axis=-1, keepdims=True) + 1e-5) * gain


def layernorm(x, gain, bias):
    centred = x - np.mean(x, axis=-1, keepdims=True)
    return centred / np.sqrt(np.var(x, axis=-1, keepdims=True) + 1e-5) * gain + bias


def batchnorm_relu(x, gain, bias):
    mean = np.mean(x, axis=(0, 2, 3), keepdims=True)
    variance = np.var(x, axis=(0, 2, 3), keepdims=True)
    return np.clip((x - mean) / np.sqrt(variance + 1e-5) * gain + bias, 0, None)


def cross_entropy(logits, labels):
    peak = np.max(logits, axis=-1, keepdims=True)
    normaliser = np.log(np.sum(np.exp(logits - peak), axis=-1, keepdims=True)) + peak
    return np.mean(normaliser - np.take_along_axis(logits, labels, axis=-1))


def attention(queries, keys, values):
    return softmax(queries @ np.swapaxes(keys, -1, -2) * 0.125) @ values


def perceptron(x, first, bias, second):
    return biased_gelu(x @ first, bias) @ second


def rotary(x, cos, sin):
    low, high = x[..., :32], x[..., 32:]
    return np.concatenate([low * cos - high * sin, high * cos + low * sin], axis=-1)


def lstm_cell(gates, cell):
    keep, admit, show = (1 / (1 + np.exp(-gates[:, part])) for part in range(3))
    cell = keep * cell + admit * np.tanh(gates[:, 3])
    return show * np.tanh(cell), cell


def adam_step(weight, gradient, mean, square):
    mean = 0.9 * mean + 0.1 * gradient
    square = 0.999 * square + 0.001 * gradient * gradient
    return weight - 1e-3 * mean / (np.sqrt(square) + 1e-8), mean, square


def embedding_mean(table, tokens):
    return np.mean(table[tokens], axis=1)


# Statistics


def column_variance(x):
    deviation = x - np.mean(x, axis=0, keepdims=True)
    return np.mean(deviation * deviation, axis=0)


def standardize(x):
    return (x - np.mean(x, axis=0)) / np.std(x, axis=0)


def running_total(x):
    return np.cumsum(x, axis=-1)


def nearest_centre(points, centres):
    offset = points[:, None, :] - centres[None, :, :]
    return np.min(np.sum(offset * offset, axis=-1), axis=-1)


def cosine_scores(table, query):
    return table @ query / np.sqrt(np.sum(table * table, axis=1) * np.sum(query * query))


def logistic_gradient(features, weights, targets):
    return features.T @ (1 / (1 + np.exp(-(features @ weights))) - targets)


def huber_loss(predicted, actual):
    error = np.abs(predicted - actual)
    return np.mean(np.where(error < 1, 0.5 * error * error, error - 0.5))


def kernel_density(grid, samples):
    distance = (grid[:, None] - samples[None, :]) / 0.3
    return np.mean(np.exp(-0.5 * distance * distance), axis=1)


def count_in_range(x):
    return np.sum((x > 100) & (x < 700) & (x % 3 == 0), axis=1)


# Science and images


def haversine(latitude, longitude, to_latitude, to_longitude):
    across = np.cos(latitude) * np.cos(to_latitude) * np.sin((to_longitude - longitude) / 2) ** 2
    chord = np.sin((to_latitude - latitude) / 2) ** 2 + across
    return 2 * np.arctan2(np.sqrt(chord), np.sqrt(1 - chord))


def five_point(grid):
    return 0.2 * (grid[1:-1, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:] + grid[2:, 1:-1] + grid[:-2, 1:-1])


def laplacian_3d(u):
    sides = u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
    return sides + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2] - 6 * u[1:-1, 1:-1, 1:-1]


def gravity(positions, masses):
    offset = positions[None, :, :] - positions[:, None, :]
    square = np.sum(offset * offset, axis=-1) + 0.01
    return np.sum(offset * (masses / (square * np.sqrt(square)))[:, :, None], axis=1)


def grayscale(image):
    colour = np.astype(image, np.float32)
    return (0.299 * colour[..., 0] + 0.587 * colour[..., 1] + 0.114 * colour[..., 2]) / 255


def sobel(image):
    down = image[:-2] + 2 * image[1:-1] + image[2:]
    across = image[:, :-2] + 2 * image[:, 1:-1] + image[:, 2:]
    return np.sqrt((down[:, 2:] - down[:, :-2]) ** 2 + (across[2:] - across[:-2]) ** 2)


def symmetrize(x):
    return 0.5 * (x + x.T)


def unit_vectors(x):
    return x / np.sqrt(np.sum(x * x, axis=-1, keepdims=True))


def product(a, b):
    return a @ b


def axpy(x, y):
    return 2.0 * x + y
