package image

import (
	"bytes"
	"encoding/binary"
	"image"

	"github.com/disintegration/imaging"
)

// turns make a picture upright, by its EXIF orientation.
var turns = map[int]func(image.Image) *image.NRGBA{
	2: imaging.FlipH, 3: imaging.Rotate180, 4: imaging.FlipV, 5: imaging.Transpose, 6: imaging.Rotate270, 7: imaging.Transverse, 8: imaging.Rotate90,
}

// exifOf returns the EXIF chunk of a PNG or a WebP, or nil.
func exifOf(file []byte, format string) []byte {
	at := map[string]int{"png": 8, "webp": 12}[format]
	for at > 0 && at+8 <= len(file) {
		name, size := string(file[at+4:at+8]), int(binary.BigEndian.Uint32(file[at:]))
		next := at + 8 + size + 4
		if format == "webp" {
			name, size = string(file[at:at+4]), int(binary.LittleEndian.Uint32(file[at+4:]))
			next = at + 8 + size + size%2
		}
		if name == "eXIf" || name == "EXIF" {
			return bytes.TrimPrefix(file[at+8:min(at+8+size, len(file))], []byte("Exif\x00\x00"))
		}
		at = next
	}
	return nil
}

// orientation returns 0 if the data has none, or is damaged.
func orientation(exif []byte) int {
	const header, entry, tag = 8, 12, 0x0112
	if len(exif) < header {
		return 0
	}
	var order binary.ByteOrder = binary.BigEndian
	if exif[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := exif[min(int(order.Uint32(exif[4:])), len(exif)):]
	for i := 0; 2+(i+1)*entry <= len(directory) && i < int(order.Uint16(directory)); i++ {
		if field := directory[2+i*entry:]; order.Uint16(field) == tag {
			return int(order.Uint16(field[8:]))
		}
	}
	return 0
}
