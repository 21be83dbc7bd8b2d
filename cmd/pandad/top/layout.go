package top

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

const gap = "  "

// table is rows under a header. A column is right-aligned unless its header begins with "<".
type table struct {
	header []string
	rows   [][]string
}

func (t *table) add(cells ...any) {
	var row []string
	for _, cell := range cells {
		row = append(row, fmt.Sprint(cell))
	}
	t.rows = append(t.rows, row)
}

// block is a header line and the lines under it.
type block []string

// columns returns each column as a block of one width.
func (t table) columns() []block {
	var columns []block
	for i, title := range t.header {
		title, left := strings.CutPrefix(title, "<")
		column := block{title}
		for _, row := range t.rows {
			column = append(column, row[i])
		}
		width := column.width()
		if left {
			width = -width
		}
		for j, cell := range column {
			column[j] = fmt.Sprintf("%*s", width, cell)
		}
		columns = append(columns, column)
	}
	return columns
}

func (b block) width() int {
	widest := 0
	for _, line := range b {
		widest = max(widest, utf8.RuneCountInString(line))
	}
	return widest
}

// beside joins blocks from left to right.
func beside(blocks ...block) block {
	joined := make(block, len(slices.MaxFunc(blocks, func(a, b block) int { return len(a) - len(b) })))
	for i, b := range blocks {
		width := b.width()
		for j := range joined {
			var line string
			if j < len(b) {
				line = b[j]
			}
			if i > 0 {
				joined[j] += gap
			}
			joined[j] += fmt.Sprintf("%-*s", width, line)
		}
	}
	return joined
}

// screen is the room for a report.
type screen struct {
	width, height int
	styled        bool
}

// fold splits a table that is too wide into several, each led by the first column.
func (s screen) fold(t table) []block {
	columns := t.columns()
	parts := []block{columns[0]}
	for _, column := range columns[1:] {
		last := &parts[len(parts)-1]
		if wider := beside(*last, column); wider.width() <= s.width {
			*last = wider
		} else {
			parts = append(parts, beside(columns[0], column))
		}
	}
	return parts
}

// lay fits the cores first, as many as there is room for. The details share what is left, side by side where
// the width allows, and lose rows from the longest.
func (s screen) lay(heading string, shards int, cores func(n int) table, details []table) []string {
	blocks := s.fold(cores(shards))
	if !s.holds(blocks) {
		shown := max(1, (s.height-1)/len(blocks)-2)
		blocks = s.fold(cores(shown))
		heading = fmt.Sprintf("busiest %d of %d shards  %s", shown, shards, heading)
	}
	fixed := len(blocks)
	for _, t := range details {
		if len(t.rows) == 0 {
			continue
		}
		next := beside(t.columns()...)
		if last := len(blocks) - 1; last >= fixed && blocks[last].width()+2*len(gap)+next.width() <= s.width {
			blocks[last] = beside(blocks[last], block{""}, next)
		} else {
			blocks = append(blocks, next)
		}
	}
	for !s.holds(blocks) && len(blocks) > fixed {
		longest := fixed
		for i := fixed; i < len(blocks); i++ {
			if len(blocks[i]) >= len(blocks[longest]) {
				longest = i
			}
		}
		if blocks[longest] = blocks[longest][:len(blocks[longest])-1]; len(blocks[longest]) == 1 {
			blocks = slices.Delete(blocks, longest, longest+1)
		}
	}
	return s.lines(heading, blocks)
}

func (s screen) holds(blocks []block) bool {
	height := 1
	for _, b := range blocks {
		height += 1 + len(b)
	}
	return height <= s.height
}

func (s screen) lines(heading string, blocks []block) []string {
	lines := []string{clip(heading, s.width)}
	for _, b := range blocks {
		lines = append(lines, "")
		for i, line := range b {
			line = clip(strings.TrimRight(line, " "), s.width)
			if i == 0 && s.styled {
				line = inverse + line + plain
			}
			lines = append(lines, line)
		}
	}
	return lines[:min(len(lines), s.height)]
}

func clip(line string, width int) string {
	if runes := []rune(line); len(runes) > width {
		return string(runes[:width-1]) + "…"
	}
	return line
}
