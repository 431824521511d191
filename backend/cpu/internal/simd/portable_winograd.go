package simd

func winogradInput(m0, m1, m2, m3, d0, d1, d2, d3 []float32) {
	for i := range m0 {
		m0[i], m1[i], m2[i], m3[i] = d0[i]-d2[i], d1[i]+d2[i], d2[i]-d1[i], d1[i]-d3[i]
	}
}

func winogradFilter(m0, m1, m2, m3, g0, g1, g2 []float32) {
	for i := range m0 {
		m0[i], m1[i], m2[i], m3[i] = g0[i], (g0[i]+g2[i]+g1[i])/2, (g0[i]+g2[i]-g1[i])/2, g2[i]
	}
}

func winogradFilterGrad(m0, m1, m2, m3, g0, g1, g2 []float32) {
	for i := range m0 {
		g0[i], g1[i], g2[i] = m0[i]+(m1[i]+m2[i])/2, (m1[i]-m2[i])/2, (m1[i]+m2[i])/2+m3[i]
	}
}

func winogradOutput(y0, y1, m0, m1, m2, m3 []float32) {
	for i := range y0 {
		y0[i], y1[i] = m0[i]+m1[i]+m2[i], m1[i]-m2[i]-m3[i]
	}
}

func winogradOutputGrad(y0, y1, m0, m1, m2, m3 []float32) {
	for i := range y0 {
		m0[i], m1[i], m2[i], m3[i] = y0[i], y0[i]+y1[i], y0[i]-y1[i], -y1[i]
	}
}
