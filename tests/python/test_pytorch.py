"""Weft's functions within PyTorch's gradients."""

import pytest

import weft as xp

torch = pytest.importorskip("torch")


def test_gradients_pass_through_an_ensemble():
    @xp.torch_function
    def decayed(start, rates):
        solution = xp.ode.solve(lambda u, p, t: [-p[0] * u[0]], start, (0, 1), rates, abstol=1e-11, reltol=1e-11)
        return {"end": solution.u_final, "steps": solution.steps}

    logs = torch.tensor([[0.0], [0.5]], dtype=torch.float64, requires_grad=True)
    result = decayed(torch.ones(1, dtype=torch.float64), logs.exp())
    (gradient,) = torch.autograd.grad(result["end"].sum(), logs)
    torch.testing.assert_close(gradient, (-logs.exp() * (-logs.exp()).exp()).detach())
    assert not result["steps"].requires_grad


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
def test_views_and_complex_numbers_pass_pytorchs_own_check(dtype):
    f = xp.torch_function(lambda a, b: (xp.flip(xp.sin(a)), a, xp.broadcast_to(a * b, (2, 3))))
    a, b = (torch.randn(3, dtype=dtype, generator=torch.manual_seed(seed), requires_grad=True) for seed in (1, 2))
    assert torch.autograd.gradcheck(lambda a, b: f(a.conj(), b), (a, b))


def test_memory_is_shared_and_a_write_before_the_backward_pass_is_noticed():
    x = torch.ones(4)
    assert xp.torch_function(lambda a: a[1:])(x).data_ptr() == x[1:].data_ptr()
    y = torch.ones(4, requires_grad=True) * 1
    result = xp.torch_function(xp.square)(y)
    y += 1
    with pytest.raises(RuntimeError, match="inplace"):
        result.sum().backward()
