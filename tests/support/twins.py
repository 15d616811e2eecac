import torch


def assert_same_with_gradients(fast, plain, inputs, *settings, device="cpu"):
    """The twin runs in float64, so the tolerance is the kernel's alone."""
    results = []
    for function, dtype in ((fast, torch.float32), (plain, torch.float64)):
        leaves = [tensor.to(device, dtype).clone().requires_grad_() for tensor in inputs]
        output = function(*leaves, *settings)
        weights = torch.linspace(-1, 1, output.numel(), dtype=dtype, device=device).reshape(output.shape)
        results.append([output, *torch.autograd.grad(output, leaves, weights)])
    for got, wanted in zip(*results, strict=True):
        torch.testing.assert_close(got.double(), wanted, rtol=2e-4, atol=2e-5 * float(wanted.abs().max().detach()))
