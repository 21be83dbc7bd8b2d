package jsonschema

import (
	"bytes"
	"cmp"
	"fmt"
	"math/big"
	"slices"
	"strconv"
)

// maxDigits bounds a number's significant digits and its power of ten. Every float64 fits, and exact arithmetic stays cheap.
const maxDigits = 400

var errHugeNumber = fmt.Errorf("a number may have %d significant digits, and a power of ten from -%[1]d to %[1]d: use a string", maxDigits)

// A decimal is digits × 10^exponent, with no zero at either end of digits.
type decimal struct {
	negative bool
	digits   []byte
	exponent int
}

// parseDecimal takes a valid JSON number.
func parseDecimal(raw []byte) (d decimal) {
	raw, d.negative = bytes.CutPrefix(raw, []byte("-"))
	if e := bytes.IndexAny(raw, "eE"); e >= 0 {
		exponent, _ := strconv.ParseInt(string(raw[e+1:]), 10, 32) // it saturates
		raw, d.exponent = raw[:e], int(exponent)
	}
	if whole, part, ok := bytes.Cut(raw, []byte(".")); ok {
		raw = slices.Concat(whole, part)
		d.exponent -= len(part)
	}
	trimmed := bytes.TrimRight(raw, "0")
	if len(trimmed) == 0 {
		return decimal{}
	}
	d.exponent += len(raw) - len(trimmed)
	d.digits = bytes.TrimLeft(trimmed, "0")
	return d
}

func (d decimal) appendTo(out []byte) []byte {
	const zeros = "00000000000000000000"
	if len(d.digits) == 0 {
		return append(out, '0')
	}
	if d.negative {
		out = append(out, '-')
	}
	switch point := len(d.digits) + d.exponent; {
	case d.exponent > len(zeros) || -point > len(zeros):
		return strconv.AppendInt(append(append(out, d.digits...), 'e'), int64(d.exponent), 10)
	case d.exponent >= 0:
		return append(append(out, d.digits...), zeros[:d.exponent]...)
	case point > 0:
		return append(append(append(out, d.digits[:point]...), '.'), d.digits[point:]...)
	default:
		return append(append(append(out, "0."...), zeros[:-point]...), d.digits...)
	}
}

// numberKind goes by value: 1.0 is an integer.
func numberKind(raw []byte) (kinds, error) {
	kind, plain := integer, len(raw) <= maxDigits
	for _, c := range raw {
		if c == '.' {
			kind = fraction
		}
		plain = plain && c <= '9'
	}
	if plain && (kind == integer || raw[len(raw)-1] != '0') {
		return kind, nil
	}
	d := parseDecimal(raw)
	if power := len(d.digits) + d.exponent - 1; len(d.digits) > maxDigits || max(power, -power) > maxDigits {
		return 0, errHugeNumber
	}
	if d.exponent < 0 {
		return fraction, nil
	}
	return integer, nil
}

func exactly(raw []byte) *big.Rat {
	exact, _ := new(big.Rat).SetString(string(parseDecimal(raw).appendTo(nil))) // parse has bounded it
	return exact
}

func formatNumber(r *big.Rat) string {
	places, _ := r.FloatPrec()
	return string(parseDecimal([]byte(r.FloatString(places))).appendTo(nil))
}

// A bound is a minimum or a maximum.
type bound struct {
	exact     *big.Rat
	rounded   float64
	side      int // how a number beyond the bound compares with it: -1 for a minimum, 1 for a maximum
	exclusive bool
}

func newBound(exact *big.Rat, side int, exclusive bool) bound {
	rounded, _ := exact.Float64()
	return bound{exact, rounded, side, exclusive}
}

// admits takes how a number compares with the bound.
func (b bound) admits(order int) bool { return order != b.side && (order != 0 || !b.exclusive) }

// roughOrder compares without big numbers, if that can tell. Rounding never reverses an order, but may hide it.
func (b bound) roughOrder(raw []byte, kind kinds) (order int, sure bool) {
	rounded, _ := strconv.ParseFloat(string(raw), 64) // it saturates
	order = cmp.Compare(rounded, b.rounded)
	return order, order != 0 || kind == integer && b.exact.IsInt() && max(rounded, -rounded) < 1<<53
}

// overIntegers is the inclusive bound that admits the same integers.
func (b bound) overIntegers() bound {
	whole := new(big.Int).Div(b.exact.Num(), b.exact.Denom())
	if !b.admits(new(big.Rat).SetInt(whole).Cmp(b.exact)) {
		whole.Sub(whole, big.NewInt(int64(b.side)))
	}
	return newBound(new(big.Rat).SetInt(whole), b.side, false)
}

func (b bound) implies(other bound) bool {
	order := b.exact.Cmp(other.exact)
	return b.side == other.side && (other.admits(order) || order == 0 && b.exclusive)
}

func (b bound) String() string {
	words := [...]string{"at least ", "more than ", "at most ", "less than "}
	i := b.side + 1
	if b.exclusive {
		i++
	}
	return words[i] + formatNumber(b.exact)
}

func isMultiple(value, of *big.Rat) bool { return new(big.Rat).Quo(value, of).IsInt() }
