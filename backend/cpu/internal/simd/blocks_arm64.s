#include "textflag.h"

// Go's assembler lacks these instructions. Their arguments are the numbers of registers, the result first.
#define SXTL_8H(d, n) WORD $(0x0f08a400 | n<<5 | d)
#define SXTL2_8H(d, n) WORD $(0x4f08a400 | n<<5 | d)
#define SXTL_4S(d, n) WORD $(0x0f10a400 | n<<5 | d)
#define SXTL2_4S(d, n) WORD $(0x4f10a400 | n<<5 | d)
#define SHLL_4S(d, n) WORD $(0x2e613800 | n<<5 | d)
#define SHLL2_4S(d, n) WORD $(0x6e613800 | n<<5 | d)
#define SCVTF_4S(d) WORD $(0x4e21d800 | d<<5 | d)
#define FCVTL_4S(d) WORD $(0x0e217800 | d<<5 | d)
#define FMUL_4S(d, n, m) WORD $(0x6e20dc00 | m<<16 | n<<5 | d)
#define FADDP_4S(d) WORD $(0x6e20d400 | d<<16 | d<<5 | d)

// R2 is the current block, and R0 the results, of which R1 are left.
// Loading a block puts its scale in V0, and its weights, as signed bytes, in V1 and V2.

#define SCALE VLD1R.P 2(R2), [V0.H4]; FCVTL_4S(0)
#define LOAD_Q8 SCALE; VLD1.P 32(R2), [V1.B16, V2.B16]
#define LOAD_Q4 \
	SCALE; VLD1.P 16(R2), [V1.B16]; VUSHR $4, V1.B16, V2.B16; VAND V31.B16, V1.B16, V1.B16; \
	VTBL V1.B16, [V30.B16], V1.B16; VTBL V2.B16, [V30.B16], V2.B16

// WIDEN turns the bytes of a register into the floats of V4 to V7.
#define WIDEN(n) \
	SXTL_8H(5, n); SXTL2_8H(7, n); SXTL_4S(4, 5); SXTL2_4S(5, 5); SXTL_4S(6, 7); SXTL2_4S(7, 7); \
	SCVTF_4S(4); SCVTF_4S(5); SCVTF_4S(6); SCVTF_4S(7)

#define STORE(n) \
	WIDEN(n); FMUL_4S(4, 4, 0); FMUL_4S(5, 5, 0); FMUL_4S(6, 6, 0); FMUL_4S(7, 7, 0); \
	VST1.P [V4.S4, V5.S4, V6.S4, V7.S4], 64(R0)

// In a dot product, R3 is the place in x, of which R4 elements are left, and V20 has the row's sums.
#define ADD_HALF(n) \
	WIDEN(n); VLD1.P 64(R3), [V16.S4, V17.S4, V18.S4, V19.S4]; \
	FMUL_4S(4, 4, 16); VFMLA V5.S4, V17.S4, V4.S4; VFMLA V6.S4, V18.S4, V4.S4; VFMLA V7.S4, V19.S4, V4.S4; \
	VFMLA V4.S4, V0.S4, V20.S4

#define ADD_BLOCK \
	ADD_HALF(1); ADD_HALF(2); SUBS $32, R4; BGT block; \
	FADDP_4S(20); FADDP_4S(20); FMOVS.P F20, 4(R0); SUBS $1, R1; BGT row

TEXT ·widenBFloat16(SB), NOSPLIT, $0-48
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	MOVD x_base+24(FP), R2

group:
	VLD1.P 16(R2), [V1.H8]
	SHLL_4S(4, 1)
	SHLL2_4S(5, 1)
	VST1.P [V4.S4, V5.S4], 32(R0)
	SUBS $8, R1
	BGT group
	RET

TEXT ·widenQ8(SB), NOSPLIT, $0-48
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	MOVD blocks_base+24(FP), R2

block:
	LOAD_Q8
	STORE(1)
	STORE(2)
	SUBS $32, R1
	BGT block
	RET

TEXT ·widenQ4(SB), NOSPLIT, $0-48
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	MOVD blocks_base+24(FP), R2
	MOVD $·q4Levels(SB), R6
	VLD1 (R6), [V30.B16]
	VMOVI $15, V31.B16

block:
	LOAD_Q4
	STORE(1)
	STORE(2)
	SUBS $32, R1
	BGT block
	RET

TEXT ·dotQ8(SB), NOSPLIT, $0-72
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	MOVD rows_base+48(FP), R2

row:
	MOVD x_base+24(FP), R3
	MOVD x_len+32(FP), R4
	VEOR V20.B16, V20.B16, V20.B16

block:
	LOAD_Q8
	ADD_BLOCK
	RET

TEXT ·dotQ4(SB), NOSPLIT, $0-72
	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	MOVD rows_base+48(FP), R2
	MOVD $·q4Levels(SB), R6
	VLD1 (R6), [V30.B16]
	VMOVI $15, V31.B16

row:
	MOVD x_base+24(FP), R3
	MOVD x_len+32(FP), R4
	VEOR V20.B16, V20.B16, V20.B16

block:
	LOAD_Q4
	ADD_BLOCK
	RET
