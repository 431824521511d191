// Makes a variable's copy in bfloat16.

KERNEL round_all(bf16* out, const float* in, i64 count) {
  EACH(i, count / 8) store(out + 8 * i, load<8>(in + 8 * i));
  EACH(i, count % 8) out[count - 1 - i] = As<bf16>::of(in[count - 1 - i]);
}
