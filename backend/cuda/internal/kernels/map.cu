// An elementwise program. The generator defines OPERANDS, and BODY, which
// computes and stores the elements at index i.

KERNEL map(i64 count, OPERANDS) {
  EACH(i, count) { BODY }
}
