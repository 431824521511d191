#include "textflag.h"

// SI is the current block, and DI the results, of which CX are left.

#define SCALE(y, x) VPBROADCASTW (SI), x; VCVTPH2PS x, y

// STORE widens eight signed bytes, and scales them by Y0.
#define STORE(bytes, offset) VPMOVSXBD bytes, Y3; VCVTDQ2PS Y3, Y3; VMULPS Y0, Y3, Y3; VMOVUPS Y3, offset(DI)

#define NEXT_BLOCK(size) ADDQ $size, SI; ADDQ $128, DI; SUBQ $32, CX; JGT block; VZEROUPPER

#define SPLAT(bits, y, x) MOVL $bits, AX; VMOVD AX, x; VPBROADCASTD x, y

TEXT ·widenQ8(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ blocks_base+24(FP), SI

block:
	SCALE(Y0, X0)
	STORE(2(SI), 0)
	STORE(10(SI), 32)
	STORE(18(SI), 64)
	STORE(26(SI), 96)
	NEXT_BLOCK(34)
	RET

TEXT ·widenQ4(SB), NOSPLIT, $0-48
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ blocks_base+24(FP), SI
	VMOVDQU ·q4Tables(SB), X8
	SPLAT(0x0f0f0f0f, Y9, X9)

block:
	SCALE(Y0, X0)
	VMOVDQU 2(SI), X1
	VPSRLW $4, X1, X2
	VPAND X9, X1, X1
	VPAND X9, X2, X2
	VPSHUFB X1, X8, X1
	VPSHUFB X2, X8, X2
	STORE(X1, 0)
	STORE(X2, 64)
	VPSRLDQ $8, X1, X1
	VPSRLDQ $8, X2, X2
	STORE(X1, 32)
	STORE(X2, 96)
	NEXT_BLOCK(18)
	RET

// In a dot product, DX is x and R8 its length, and BX is the place in x, of which R9 elements are left.
// A block's weights come in Y1 to Y4. Their products with x are added up in Y1, and a row's in Y7.

#define BEGIN_ROW MOVQ DX, BX; MOVQ R8, R9; VXORPS Y7, Y7, Y7

#define MULTIPLY VMULPS (BX), Y1, Y1; VFMADD231PS 32(BX), Y2, Y1; VFMADD231PS 64(BX), Y3, Y1; VFMADD231PS 96(BX), Y4, Y1

// SPLIT widens the bfloat16s of odd into even and odd. Y10 masks the high halves.
#define SPLIT(even, odd) VPSLLD $16, odd, even; VPAND Y10, odd, odd

#define END_ROW(size) \
	PREFETCHT0 1024(SI); ADDQ $size, SI; ADDQ $128, BX; SUBQ $32, R9; JGT block; \
	VEXTRACTF128 $1, Y7, X1; VADDPS X1, X7, X7; VMOVHLPS X7, X7, X1; VADDPS X1, X7, X7; VMOVSHDUP X7, X1; VADDSS X1, X7, X7; \
	VMOVSS X7, (DI); ADDQ $4, DI; DECQ CX; JGT row; VZEROUPPER

TEXT ·dotBF16(SB), NOSPLIT, $0-72
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ x_base+24(FP), DX
	MOVQ x_len+32(FP), R8
	MOVQ rows_base+48(FP), SI
	SPLAT(0xffff0000, Y10, X10)

row:
	BEGIN_ROW

block:
	VMOVDQU (SI), Y2
	VMOVDQU 32(SI), Y4
	SPLIT(Y1, Y2)
	SPLIT(Y3, Y4)
	MULTIPLY
	VADDPS Y1, Y7, Y7
	END_ROW(64)
	RET

#define WIDEN(offset, y) VPMOVSXBD offset(SI), y; VCVTDQ2PS y, y

TEXT ·dotQ8(SB), NOSPLIT, $0-72
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ x_base+24(FP), DX
	MOVQ x_len+32(FP), R8
	MOVQ rows_base+48(FP), SI

row:
	BEGIN_ROW

block:
	SCALE(Y0, X0)
	WIDEN(2, Y1)
	WIDEN(10, Y2)
	WIDEN(18, Y3)
	WIDEN(26, Y4)
	MULTIPLY
	VFMADD231PS Y0, Y1, Y7
	END_ROW(34)
	RET

TEXT ·dotQ4(SB), NOSPLIT, $0-72
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ x_base+24(FP), DX
	MOVQ x_len+32(FP), R8
	MOVQ rows_base+48(FP), SI
	VBROADCASTI128 ·q4Tables+16(SB), Y11
	VBROADCASTI128 ·q4Tables+32(SB), Y12
	SPLAT(0x0f0f0f0f, Y9, X9)
	SPLAT(0xffff0000, Y10, X10)
	SPLAT(4, Y8, X8)
	VPERM2I128 $0x08, Y8, Y8, Y8 // shifts of 0 in the low half, and 4 in the high

row:
	BEGIN_ROW

block:
	SCALE(Y0, X0)
	VBROADCASTI128 2(SI), Y1
	VPSRLVD Y8, Y1, Y1
	VPAND Y9, Y1, Y1
	VPSHUFB Y1, Y11, Y5
	VPSHUFB Y1, Y12, Y6
	VPUNPCKLBW Y6, Y5, Y2
	VPUNPCKHBW Y6, Y5, Y4
	SPLIT(Y1, Y2)
	SPLIT(Y3, Y4)
	MULTIPLY
	VFMADD231PS Y0, Y1, Y7
	END_ROW(18)
	RET
