package expr

import (
	"cmp"
	"errors"
	"math"

	"example.com/nodup/internal/sql/types"
)

type number = types.Number

var arithmetic = map[string]builder{
	"+": operator, "-": operator, "*": operator, "/": operator, "%": operator, "MOD": operator,
	"NEGATE": unary(number.Negate, func(f float64) float64 { return -f }),
	"ABS":    unary(number.Abs, math.Abs),
	"SIGN": unary(func(x number) number { return number{Value: types.Integer(int64(cmp.Compare(x.N, 0)))} },
		func(f float64) float64 { return float64(cmp.Compare(f, 0)) }),
	"ROUND": rounding(types.HalfUp), "TRUNCATE": rounding(types.Down),
	"FLOOR": rounding(types.Floor), "CEIL": rounding(types.Ceiling), "CEILING": rounding(types.Ceiling),

	"PI": literal(types.Of(types.Double), types.Real(math.Pi)), "E": literal(types.Of(types.Double), types.Real(math.E)),
	"SQRT": real1(math.Sqrt), "EXP": real1(math.Exp), "LN": real1(math.Log), "LOG10": real1(math.Log10), "LOG2": real1(math.Log2),
	"SIN": real1(math.Sin), "COS": real1(math.Cos), "TAN": real1(math.Tan),
	"ASIN": real1(math.Asin), "ACOS": real1(math.Acos), "ATAN": real1(math.Atan),
	"DEGREES": real1(func(f float64) float64 { return f * (180 / math.Pi) }),
	"RADIANS": real1(func(f float64) float64 { return f * (math.Pi / 180) }),
	"POWER":   real2(math.Pow), "POW": real2(math.Pow), "ATAN2": real2(math.Atan2),
	"LOG": function("f?f", types.Double, func(_ *Env, a []value) value {
		if len(a) == 1 {
			return types.Real(math.Log(a[0].Float()))
		}
		return types.Real(math.Log(a[1].Float()) / math.Log(a[0].Float()))
	}),
}

func real1(f func(float64) float64) builder {
	return function("f", types.Double, func(_ *Env, a []value) value { return types.Real(f(a[0].Float())) })
}

func real2(f func(x, y float64) float64) builder {
	return function("ff", types.Double, func(_ *Env, a []value) value { return types.Real(f(a[0].Float(), a[1].Float())) })
}

// decimalResult is Flink's type for an operation on exact numbers, of which one is a decimal.
func decimalResult(sign byte, a, b *types.Type) *types.Type {
	wholeA, wholeB := a.Digits()-a.Scale, b.Digits()-b.Scale
	whole, scale := max(wholeA, wholeB)+1, max(a.Scale, b.Scale)
	switch sign {
	case '*':
		whole, scale = wholeA+wholeB+1, a.Scale+b.Scale
	case '/':
		whole, scale = wholeA+b.Scale, max(6, a.Scale+b.Digits()+1)
	case '%':
		whole = min(wholeA, wholeB)
	}
	if whole+scale > types.MaxPrecision {
		return types.DecimalOf(types.MaxPrecision, max(types.MaxPrecision-whole, min(scale, 6)))
	}
	return types.DecimalOf(max(1, whole+scale), scale)
}

func operator(c *call) (*Expr, error) {
	if err := c.checkArgs(".."); err != nil {
		return nil, err
	}
	sign := c.Text[0]
	if c.Text == "MOD" {
		sign = '%'
	}
	if a, b := c.args[0].Type.Kind, c.args[1].Type.Kind; a.IsInterval() || b.IsInterval() {
		return intervalOperator(c, sign)
	}
	t, err := c.common(all)
	switch {
	case err != nil || !t.Kind.IsNumber():
		return nil, errArguments
	case t.Kind.IsFloat():
		return floatOperator(c, sign)
	}
	a, b := c.args[0].Type, c.args[1].Type
	rounding := types.Down
	if sign == '%' && b.Kind != types.Unknown && a.Scale == 0 && b.Scale == 0 {
		t = b
	} else if t.Kind == types.Decimal {
		t = decimalResult(sign, a, b)
		rounding = types.HalfUp
	}
	apply := map[byte]func(x, y number) number{
		'+': number.Add, '-': number.Sub, '*': number.Mul, '%': number.Rem,
		'/': func(x, y number) number { return x.Quo(y, t.Scale, rounding) },
	}[sign]
	return strict(t, c.args, func(e *Env, v []value) value {
		if v[1].N == 0 && (sign == '/' || sign == '%') {
			return e.fail(types.ErrDivision)
		}
		return e.check(t.Fit(apply(a.Number(v[0]), b.Number(v[1]))))
	}), nil
}

func floatOperator(c *call, sign byte) (*Expr, error) {
	t, err := c.unify(all)
	return strict(t, c.args, func(_ *Env, v []value) value {
		x, y := v[0].Float(), v[1].Float()
		switch sign {
		case '+':
			return t.FitReal(x + y)
		case '-':
			return t.FitReal(x - y)
		case '*':
			return t.FitReal(x * y)
		case '/':
			return t.FitReal(x / y)
		}
		return t.FitReal(math.Mod(x, y))
	}), err
}

// unary returns the builder of a function with one argument, whose result has that argument's type.
func unary(exact func(number) number, float func(float64) float64) builder {
	return func(c *call) (*Expr, error) {
		if err := c.checkArgs("."); err != nil {
			return nil, err
		}
		t := c.args[0].Type
		fit := t
		switch {
		case t.Kind.IsFloat():
			return strict(t, c.args, func(_ *Env, a []value) value { return types.Real(float(a[0].Float())) }), nil
		case t.Kind.IsInterval():
			fit = bigint
		case !t.Kind.IsExact():
			return nil, errArguments
		}
		return strict(t, c.args, func(e *Env, a []value) value { return e.check(fit.Fit(exact(t.Number(a[0])))) }), nil
	}
}

var bigint = types.Of(types.BigInt)

func rounding(mode types.Rounding) builder {
	return func(c *call) (*Expr, error) {
		whole := mode == types.Floor || mode == types.Ceiling
		if whole && c.Word != "" {
			return roundTime(c, mode == types.Ceiling)
		}
		if c.checkArgs(".?i") != nil || !c.args[0].Type.Kind.IsNumber() || whole && len(c.args) > 1 {
			return nil, errArguments
		}
		from := c.args[0].Type
		places := 0
		if len(c.args) == 2 {
			if c.args[1].constant == nil {
				return nil, errors.New("the number of places must be a constant")
			}
			places = int(max(-types.MaxPrecision, min(c.args[1].constant.N, types.MaxPrecision)))
		}
		if from.Kind.IsFloat() {
			return strict(from, c.args, func(e *Env, a []value) value { return roundFloat(e, from, a[0], places, mode) }), nil
		}
		t := from
		scale := max(places, 0)
		if places < from.Scale && from.Kind == types.Decimal {
			t = types.DecimalOf(min(types.MaxPrecision, 1+from.Precision-from.Scale+scale), scale)
		}
		return strict(t, c.args, func(e *Env, a []value) value {
			return e.check(t.Fit(from.Number(a[0]).Round(min(places, from.Scale), mode)))
		}), nil
	}
}

// roundFloat rounds the decimal that a float is written as, so that 2.675 becomes 2.68.
func roundFloat(e *Env, t *types.Type, v value, places int, mode types.Rounding) value {
	switch mode {
	case types.Floor:
		return types.Real(math.Floor(v.Float()))
	case types.Ceiling:
		return types.Real(math.Ceil(v.Float()))
	}
	wide := types.DecimalOf(types.MaxPrecision, min(max(places, 0)+18, types.MaxPrecision))
	exact, err := wide.Parse(t.Append(e.Room(), v, ' '))
	if err != nil {
		return v // It has no digits so far after the point.
	}
	return t.FitReal(wide.Number(exact).Round(places, mode).Real())
}
