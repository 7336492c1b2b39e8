from recaudit.jit import kernel


def test_a_kernel_compiles_even_with_no_place_for_its_cache():
    double = kernel()(eval("lambda value: 2 * value"))  # numba caches beside the source, and this has none
    assert double(21) == 42
    assert double.signatures
