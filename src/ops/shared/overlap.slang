// For a launch that `starts_early`. Until it has called `wait_for_earlier`, a kernel may read only
// what no launch writes, such as weights. Its source needs the target cuda90.

#ifdef TARGET_CUDA
void let_next_start() { __intrinsic_asm "let_next_start()"; }
void wait_for_earlier() { __intrinsic_asm "wait_for_earlier()"; }
#else
void let_next_start() {}
void wait_for_earlier() {}
#endif
