package topic

import (
	"errors"
	"strconv"
)

// position is the value of --offset. Its zero value is the start.
type position struct {
	fromEnd bool
	offset  int64 // zero or negative with fromEnd
}

func (p *position) parse(text string) error {
	switch text {
	case "start":
		*p = position{}
	case "end":
		*p = position{fromEnd: true}
	default:
		n, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return errors.New("use start, end, an offset, or -N for the last N of each partition")
		}
		*p = position{fromEnd: text[0] == '-', offset: n}
	}
	return nil
}

// in returns the first offset to print from a partition that holds [start, end).
func (p position) in(start, end int64) int64 {
	if p.fromEnd {
		return max(start, end+p.offset)
	}
	return max(start, p.offset)
}
