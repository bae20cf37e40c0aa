"""What each rank of test_jobs.py runs. Every rank knows all ranks' data, so NumPy or one process is the oracle."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import tracejit as tj
import tracejit.distributed as dist
import tracejit.functional as F
import tracejit.module as M
from tracejit.autodiff import GradManager
from tracejit.distributed import BROADCAST, PARTIAL, Split, parallel_cast
from tracejit.optimizer import SGD

D = F.distributed


def normal(seed, *shape):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def assert_close(actual, expected):
    assert_allclose(actual, expected, rtol=1e-4, atol=1e-5)


def collectives_in(traced, kind):
    return traced.ir().count(f'kind = "{kind}"')


def each_collective(x, group):
    """Of one rank's input."""
    return {
        "all_reduce_sum": D.all_reduce_sum(x, group),
        "all_reduce_max": D.all_reduce_max(x, group),
        "all_reduce_min": D.all_reduce_min(x, group),
        "all_gather": D.all_gather(x, group, axis=1),
        "reduce_scatter_sum": D.reduce_scatter_sum(x, group, axis=1),
        "all_to_all": D.all_to_all(x, group, split_axis=1, concat_axis=0),
        "reduce_sum": D.reduce_sum(x, group),
        "gather": D.gather(x, group, axis=-1),
        "broadcast": D.broadcast(x, group),
        "scatter": D.scatter(x, group, axis=1),
    }


def each_in_numpy(xs, rank):
    """Of all ranks' inputs."""
    parts = np.split(xs, len(xs), 2)[rank]
    return {
        "all_reduce_sum": xs.sum(0),
        "all_reduce_max": xs.max(0),
        "all_reduce_min": xs.min(0),
        "all_gather": np.concatenate(xs, 1),
        "reduce_scatter_sum": parts.sum(0),
        "all_to_all": np.concatenate(parts, 0),
        "reduce_sum": None if rank else xs.sum(0),
        "gather": None if rank else np.concatenate(xs, -1),
        "broadcast": xs[0],
        "scatter": parts[0],
    }


def assert_all_equal(actual, expected, device):
    for name, value in expected.items():
        assert (actual[name] is None) == (value is None), name
        if value is not None:
            assert actual[name].device == device
            assert_array_equal(actual[name].numpy(), value, name)


def whole_numbers(group, rows):
    """Their sums are exact in any order."""
    return np.random.default_rng(rows).permutation(group.size * rows * 12).reshape(group.size, rows, 12).astype("f4")


def check_values(group=dist.WORLD, device="cpu0"):
    traced = tj.trace(lambda x: each_collective(x, group), symbolic=True, symbolic_shape=True)
    for rows in (3, 3, 3, 5, 0):
        xs = whole_numbers(group, rows)
        xs[-1, :1, 0] = np.nan
        assert_all_equal(traced(tj.Tensor(xs[group.rank], device=device)), each_in_numpy(xs, group.rank), device)
    assert (traced.stats.compiles, traced.stats.body_runs) == (1, 2), traced.explain()


def check_eager_ops_and_dtypes():
    rank, xs = dist.get_rank(), whole_numbers(dist.WORLD, 2)
    assert_all_equal(each_collective(xs[rank], dist.WORLD), each_in_numpy(xs, rank), "cpu0")
    arrays = [xs.astype(dtype) for dtype in ("i1", "u2", "i8", "f2", ml_dtypes.bfloat16, "f8")] + [xs * (1 + 2j)]
    traced = tj.trace(lambda tensors: [(D.all_reduce_sum(x), D.all_gather(x)) for x in tensors])
    for array, (total, whole) in zip(arrays, traced([tj.Tensor(a[rank], a.dtype) for a in arrays]), strict=True):
        assert_array_equal(total.numpy(), array[0] + array[1], strict=True)
        assert_array_equal(whole.numpy(), np.concatenate(array), strict=True)
    assert D.all_reduce_max([rank == 0, False]).tolist() == [True, False]
    with pytest.raises(tj.ShapeError, match=r"rank_checks.py:\d+: reduce_scatter_sum: .* 2 equal parts"):
        D.reduce_scatter_sum(np.ones(3))


def check_shapes_from_another_rank(device="cpu0"):
    rank, data = dist.get_rank(), np.arange(12, dtype=np.int16).reshape(2, 6)
    own = tj.Tensor(data, device=device) if rank == 0 else None
    assert_array_equal(D.broadcast(own, device=device).numpy(), data, strict=True)
    assert_array_equal(D.scatter(own, device=device, axis=1), np.split(data, 2, 1)[rank])
    if rank == 0:
        D.remote_send(own, 1)
        assert_array_equal(D.remote_recv(1, device, shape=(6,), dtype="int16"), data.sum(0))
    else:
        D.remote_send(D.remote_recv(0, device).sum(0).astype("int16"), 0)


def check_gradients():
    """Against finite differences of the sum of all ranks' losses."""
    rank, xs = dist.get_rank(), whole_numbers(dist.WORLD, 2).astype("f8")

    def weights(name, value, rank):
        return normal(len(name) + 100 * rank, *value.shape)

    def total_loss(xs):
        results = [(name, y, rank) for rank in range(2) for name, y in each_in_numpy(xs, rank).items()]
        return sum((y * weights(name, y, rank)).sum() for name, y, rank in results if y is not None)

    expected = np.zeros_like(xs[rank])
    for place in np.ndindex(expected.shape):
        moved = xs.copy()
        moved[rank][place] += 0.25
        expected[place] = (total_loss(moved) - total_loss(xs)) / 0.25
    x = tj.Tensor(xs[rank], "float32")
    with GradManager().attach(x) as manager:
        results = each_collective(x, dist.WORLD).items()
        manager.backward(sum((y * weights(name, y, rank)).sum() for name, y in results if y is not None))
    assert_close(x.grad, expected)


def check_pipeline():
    """Each rank has one stage. The host reads split the recording, which must not send or receive again."""
    x, weights = normal(0, 3), normal(1, 2, 3)
    weight = tj.Tensor(weights[dist.get_rank()])
    with GradManager().attach(weight) as manager:
        if dist.get_rank() == 0:
            D.remote_send(weight * x, 1)
            manager.backward()
        else:
            loss = (D.remote_recv(0) * weight).sum()
            assert_close(loss.item(), (x * weights.prod(0)).sum())
            manager.backward(loss)
    assert_close(weight.grad, x * weights[1 - dist.get_rank()])


class Net(M.Module):
    def __init__(self, norm, seed):
        super().__init__()
        tj.random.seed(seed)
        self.first, self.norm, self.last = M.Linear(6, 8), norm(8), M.Linear(8, 3)

    def forward(self, x):
        return self.last(F.relu(self.norm(self.first(x) + 100)))


def train(net, callbacks, batches):
    manager, optimizer = GradManager().attach(net.parameters(), callbacks), SGD(net.parameters(), 0.05)

    @tj.trace(symbolic=True)
    def step(x, y):
        with manager:
            manager.backward(((net(x) - y) ** 2).sum() / 8)
        optimizer.step().clear_grad()

    for x, y in batches:
        step(tj.Tensor(x), tj.Tensor(y))
    return step


def check_data_parallelism():
    rank = dist.get_rank()
    batches = [(normal(seed, 8, 6), normal(seed + 50, 8, 3)) for seed in range(5)]
    train(single := Net(M.BatchNorm1d, 0), None, batches)

    net = Net(M.SyncBatchNorm, rank)
    dist.bcast_list_(net.tensors())
    rows = slice(3) if rank == 0 else slice(3, None)
    step = train(net, dist.make_allreduce_cb("sum"), [(x[rows], y[rows]) for x, y in batches])
    for name, value in single.state_dict().items():
        assert_allclose(net.state_dict()[name], value, rtol=1e-4, atol=1e-4, err_msg=name)
    assert [collectives_in(step, kind) for kind in ("all_reduce", "all_gather", "reduce_scatter")] == [1, 1, 1]
    assert step.stats.body_runs < len(batches), step.explain()


def check_buckets():
    arrays = [
        normal(i, 2, size).astype(dtype) for i, (size, dtype) in enumerate(zip([5, 7, 9, 2], "ffef", strict=True))
    ]
    callback = dist.make_allreduce_cb("mean", bucket_bytes=40)
    traced = tj.trace(lambda grads: callback.apply_all(grads, grads))
    for mean, array in zip(traced([tj.Tensor(array[dist.get_rank()]) for array in arrays]), arrays, strict=True):
        assert_array_equal(mean.numpy(), array.mean(0), strict=True)
    assert collectives_in(traced, "all_reduce") == 3


def transformer_layer(x, weights, enter, leave):
    """It has as many heads of size 4 as its weights provide for."""
    query, key, value, merge, up, down = weights

    def heads(weight):
        return (normed @ weight).reshape(x.shape[0], -1, 4).transpose(1, 0, 2)

    normed = enter(F.layer_norm(x, 16, False))
    attended = F.softmax(heads(query) @ heads(key).transpose(0, 2, 1) / 2, -1) @ heads(value)
    x = x + leave(attended.transpose(1, 0, 2).reshape(x.shape[0], -1) @ merge)
    return x + leave(F.gelu(enter(F.layer_norm(x, 16, False)) @ up) @ down)


def loss_and_gradients(function, arrays):
    tensors = [tj.Tensor(array) for array in arrays]
    manager = GradManager().attach(tensors)

    @tj.trace(symbolic=True)
    def step():
        with manager:
            manager.backward(loss := function(*tensors))
        return loss

    return step().item(), [tensor.grad.numpy() for tensor in tensors], step


def check_tensor_parallelism():
    shapes, axes = [(16, 16)] * 4 + [(16, 32), (32, 16)], [1, 1, 1, 0, 1, 0]
    x, weights = normal(9, 6, 16), [normal(seed, *shape) / 4 for seed, shape in enumerate(shapes)]

    def own(arrays):
        return [np.split(array, 2, axis)[dist.get_rank()] for array, axis in zip(arrays, axes, strict=True)]

    def run(weights, enter, leave):
        return loss_and_gradients(lambda x, *w: (transformer_layer(x, w, enter, leave) ** 2).mean(), [x, *weights])

    expected, (expected_dx, *expected_grads), _ = run(weights, lambda x: x, lambda x: x)
    loss, grads, step = run(
        own(weights),
        lambda x: parallel_cast(x, BROADCAST, BROADCAST, grad_source=PARTIAL),
        lambda x: parallel_cast(x, PARTIAL, BROADCAST),
    )
    for actual, wanted in zip([loss, *grads], [expected, expected_dx, *own(expected_grads)], strict=True):
        assert_close(actual, wanted)
    assert step.ir().count("tj.custom_call") == collectives_in(step, "all_reduce") == 4


def check_partial_fc():
    """Each rank has half of the batch and 10 classes, of which it uses those in the batch and others, 6 in all."""
    rank, features, centers = dist.get_rank(), normal(0, 6, 5), normal(1, 20, 5)
    labels, luck = np.int32([3, 17, 3, 11, 8, 19]), np.random.default_rng(2).random(20, np.float32)

    def sharded(own_features, own_centers):
        x = parallel_cast(own_features, Split(0), BROADCAST, grad_source=PARTIAL)
        y = parallel_cast(np.split(labels, 2)[rank], Split(0), BROADCAST)
        is_label = y[:, None] == F.arange(10, dtype="int32") + 10 * rank
        _, kept = F.topk(is_label.max(0).astype("float32") + np.split(luck, 2)[rank], 6)
        logits = x @ own_centers[kept].T
        logits = logits - D.all_reduce_max(logits.max(1, True).detach())
        total = parallel_cast(F.exp(logits).sum(1), PARTIAL, BROADCAST)
        right = parallel_cast(F.where(is_label[:, kept], logits, 0).sum(1), PARTIAL, BROADCAST)
        return (F.log(total) - right).mean()

    loss, grads, _ = loss_and_gradients(sharded, [np.split(features, 2)[rank], np.split(centers, 2)[rank]])

    scores = (np.isin(np.arange(20), labels) + luck).reshape(2, 10)
    is_kept = (scores >= np.sort(scores)[:, [-6]]).ravel()
    odds = np.exp(features @ centers.T) * is_kept
    probabilities = odds / odds.sum(1, keepdims=True)
    errors = (probabilities - np.eye(20)[labels]) / 6
    assert_close(loss, -np.log(probabilities[range(6), labels]).mean())
    assert_close(grads[0], np.split(errors @ centers, 2)[rank])
    assert_close(grads[1], np.split(errors.T @ features, 2)[rank])


def share_of(whole, placements, place):
    for placement, index in zip(placements, place, strict=True):
        if isinstance(placement, Split):
            whole = np.split(whole, 2, placement.axis)[index]
        elif placement == PARTIAL:
            whole = whole * (3, -2)[index]
    return whole


def whole_of(shares, placements):
    """`shares` has an axis for each of the mesh's."""
    for placement in reversed(placements):
        rows = np.moveaxis(shares, shares.ndim - 3, 0)
        if placement == BROADCAST:
            assert_array_equal(rows[0], rows[1])
        is_split = isinstance(placement, Split)
        shares = (
            np.concatenate(rows, placement.axis - 2) if is_split else rows.sum(0) if placement == PARTIAL else rows[0]
        )
    return shares


def check_every_cast_on_a_mesh():
    grid = np.array([[2, 0], [1, 3]])
    mesh, whole = dist.Mesh(grid), np.arange(32, dtype=np.float32).reshape(4, 8)
    place = np.argwhere(grid == dist.get_rank())[0]
    layouts = list(itertools.product([Split(0), Split(1), BROADCAST, PARTIAL], repeat=2))
    shares = [tj.Tensor(share_of(whole, source, place)) for source in layouts]
    traced = tj.trace(
        lambda: [parallel_cast(x, a, b, mesh) for x, a in zip(shares, layouts, strict=True) for b in layouts]
    )
    return [result.numpy() for result in traced()], grid, whole, layouts * len(layouts)


def check_gradient_placements():
    rank, grads = dist.get_rank(), normal(0, 2, 4)

    def gradient(**options):
        x = tj.Tensor(np.zeros(4))
        with GradManager().attach(x) as manager:
            manager.backward(parallel_cast(x, BROADCAST, BROADCAST, **options), tj.Tensor(grads[rank]))
        return x.grad

    assert_array_equal(gradient(grad_source=PARTIAL), grads.sum(0))
    assert_array_equal(gradient(grad_source=PARTIAL, grad_target="identity"), grads[rank])
    assert_array_equal(gradient(grad_target=PARTIAL), grads[0] * (rank == 0))
    with pytest.raises(tj.ShapeError, match=r"the gradient has shape \(2,\)"):
        gradient(grad_target=Split(0))


def on_two_ranks():
    check_values()
    check_eager_ops_and_dtypes()
    check_shapes_from_another_rank()
    check_gradients()
    check_pipeline()
    check_buckets()
    check_data_parallelism()
    check_gradient_placements()
    check_tensor_parallelism()
    check_partial_fc()
    return tj.Tensor([dist.get_rank(), dist.get_world_size()])


def on_four_ranks():
    group = dist.new_group([3, 0, 2])
    if dist.get_rank() == 1:
        with pytest.raises(ValueError, match=r"rank 1 is not in Group\(\[3, 0, 2\]\)"):
            D.all_reduce_sum([1], group)
    else:
        check_values(group)
    dist.group_barrier()
    return check_every_cast_on_a_mesh()


def on_gpus():
    """Gives the calls that NCCL got for data on the GPU, and then for data on the host."""
    import gpu

    calls = gpu.library("libnccl.so.2").tj_test_nccl_calls
    assert tj.Tensor([0]).device == f"gpu{dist.get_rank()}"
    check_values(device=tj.get_default_device())
    check_shapes_from_another_rank(tj.get_default_device())
    for_gpu = calls()
    mixed = tj.trace(lambda host, other: (D.all_reduce_sum(host), other + 1))
    assert mixed(tj.Tensor(2, device="cpu0"), tj.Tensor(0, device=f"{'gc'[dist.get_rank()]}pu0"))[0].item() == 4
    return for_gpu, calls() - for_gpu
