package chat

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// A mark is put into a message's text to find where the message is in the template's text. It is made of
// digits, which no filter changes, and it starts with digits that nobody who types a message can know.
var markPrefix = fmt.Sprintf("9%020o", rand.Uint64()>>4)

const markDigits = 8

// literalMark is put inside a turn marker that was typed in a message. Any other number is that of a message.
const literalMark = 1e8 - 1

func mark(number int) string { return fmt.Sprintf("%s%0*d", markPrefix, markDigits, number) }

// stripMarks returns a text without its marks, and the places that each number had in what is left.
func stripMarks(marked string) (text string, places map[int][]int) {
	parts := strings.Split(marked, markPrefix)
	if len(parts) == 1 {
		return marked, nil
	}
	places = make(map[int][]int)
	length := len(parts[0])
	for i := 1; i < len(parts); i++ {
		digits := parts[i][:min(markDigits, len(parts[i]))]
		number, _ := strconv.Atoi(digits) // if the template has cut the mark, the texts differ anyway
		parts[i] = parts[i][len(digits):]
		places[number] = append(places[number], length)
		length += len(parts[i])
	}
	return strings.Join(parts, ""), places
}
