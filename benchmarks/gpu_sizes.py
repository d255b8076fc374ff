"""Each workload's sizes on a GPU: ones that fill an H100, and small ones that leave every tile ragged."""

LARGE = {
    "softmax": dict(B=8, H=16, M=1024, N=1024),
    "cross_entropy": dict(B=4096, C=32000),
    "layer_norm": dict(N=65536, D=1024),
    "matmul": dict(M=4096, K=4096, N=4096),
    "conv2d": dict(B=64, C=64, H=56, W=56, K=64),
    "roi_align": dict(B=8, C=256, H=100, W=100, R=4096),
    "mlp_step": dict(F=4096, H=4096, C=1000, B=8192),
    "attention": dict(B=8, H=12, N=1024, D=64),
    "transformer": dict(B=16, N=512, D=1024),
    "lstm": dict(H=1024, D=512, L=100, B=128),
    "gmm": dict(K=50, D=32, N=50000),
    "bundle": dict(C=1000, P=200000, N=2000000),
    "control": dict(L=100),  # one thread's work at any length
}

SMALL = {
    "softmax": dict(B=1, H=3, M=7, N=132),
    "cross_entropy": dict(B=5, C=4100),
    "layer_norm": dict(N=70, D=260),
    "matmul": dict(M=150, K=44, N=132),
    "conv2d": dict(B=2, C=9, H=10, W=11, K=35),
    "roi_align": dict(B=2, C=5, H=12, W=13, R=6),
    "mlp_step": dict(F=50, H=70, C=10, B=37),
    "attention": dict(B=1, H=2, N=70, D=20),
    "transformer": dict(B=1, N=20, D=64),
    "lstm": dict(H=18, D=12, L=4, B=5),
    "gmm": dict(K=3, D=5, N=300),
    "bundle": dict(C=4, P=30, N=300),
    "control": dict(L=20),
}
