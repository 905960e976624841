package expr

import (
	"slices"

	"example.com/nodup/internal/sql/types"
)

var boolean = types.Of(types.Boolean)

var logic = map[string]builder{
	"NULL":  literal(types.Of(types.Unknown), value{}),
	"TRUE":  literal(boolean, types.Bool(true)),
	"FALSE": literal(boolean, types.Bool(false)),
	"CAST":  cast, "TRY_CAST": cast,

	"AND": connective(false), "OR": connective(true),
	"NOT":      function("b", types.Boolean, func(_ *Env, a []value) value { return types.Bool(!a[0].True()) }),
	"IS NULL":  test(".", func(v value) bool { return !v.Valid }),
	"IS TRUE":  test("b", value.True),
	"IS FALSE": test("b", func(v value) bool { return v.Valid && !v.True() }),

	"=": comparison(0), "<>": comparison(-1, 1), "<": comparison(-1), "<=": comparison(-1, 0), ">": comparison(1), ">=": comparison(0, 1),
	"IS DISTINCT FROM": distinct, "IN": in, "BETWEEN": between,
	"GREATEST": extreme(1), "LEAST": extreme(-1),

	"CASE": searchedCase, "CASE OF": simpleCase, "COALESCE": coalesce, "IFNULL": coalesce, "NULLIF": nullIf,
	"IF": func(c *call) (*Expr, error) {
		if err := c.checkArgs("b.."); err != nil {
			return nil, err
		}
		return searchedCase(c)
	},
}

func literal(t *types.Type, v value) builder {
	return func(c *call) (*Expr, error) { return Constant(t, v), c.checkArgs("") }
}

func predicate(eval evaluator) *Expr { return &Expr{Type: boolean, Eval: eval} }

// connective returns the builder of AND or OR. The result is decisive as soon as an argument has that value.
// Otherwise any NULL makes it NULL.
func connective(decisive bool) builder {
	return func(c *call) (*Expr, error) {
		return predicate(func(e *Env, row Row) value {
			result := types.Bool(!decisive)
			for _, a := range c.args {
				if v := a.Eval(e, row); !v.Valid {
					result = v
				} else if v.True() == decisive {
					return v
				}
			}
			return result
		}), c.checkArgs("b*")
	}
}

func test(signature string, holds func(value) bool) builder {
	return func(c *call) (*Expr, error) {
		return predicate(func(e *Env, row Row) value { return types.Bool(holds(c.args[0].Eval(e, row))) }), c.checkArgs(signature)
	}
}

// comparator prepares the arguments that at selects for comparison. It returns a function that compares the
// first argument's value with the ith's. Exact numbers keep their scales, since there may be no one decimal type
// that holds them all.
func (c *call) comparator(at func(i int) bool) (func(first value, i int, v value) int, error) {
	t, err := c.common(at)
	if err == nil && t.Kind == types.Decimal {
		return func(first value, i int, v value) int {
			return c.args[0].Type.Number(first).Compare(c.args[i].Type.Number(v))
		}, nil
	}
	t, err = c.unify(at)
	return func(first value, _ int, v value) int { return t.Compare(first, v) }, err
}

func comparison(accepted ...int) builder {
	return func(c *call) (*Expr, error) {
		compare, err := c.comparator(all)
		return strict(boolean, c.args, func(_ *Env, a []value) value {
			return types.Bool(slices.Contains(accepted, compare(a[0], 1, a[1])))
		}), err
	}
}

func distinct(c *call) (*Expr, error) {
	compare, err := c.comparator(all)
	return predicate(func(e *Env, row Row) value {
		a, b := c.args[0].Eval(e, row), c.args[1].Eval(e, row)
		return types.Bool(a.Valid != b.Valid || a.Valid && compare(a, 1, b) != 0)
	}), err
}

// compareWithEach returns a predicate that compares the first argument with each of the others. Its value is
// decision as soon as decides accepts a comparison. Otherwise it is NULL if any value was, or else the opposite
// of decision.
func compareWithEach(c *call, decision bool, decides func(i, order int) bool) (*Expr, error) {
	compare, err := c.comparator(all)
	return predicate(func(e *Env, row Row) value {
		subject := c.args[0].Eval(e, row)
		result := types.Bool(!decision)
		for i := 1; i < len(c.args); i++ {
			if v := c.args[i].Eval(e, row); !v.Valid || !subject.Valid {
				result = value{}
			} else if decides(i, compare(subject, i, v)) {
				return types.Bool(decision)
			}
		}
		return result
	}), err
}

func in(c *call) (*Expr, error) {
	return compareWithEach(c, true, func(_, order int) bool { return order == 0 })
}

func between(c *call) (*Expr, error) {
	return compareWithEach(c, false, func(i, order int) bool { return i == 1 && order < 0 || i == 2 && order > 0 })
}

func extreme(direction int) builder {
	return func(c *call) (*Expr, error) {
		if err := c.checkArgs(".*"); err != nil {
			return nil, err
		}
		t, err := c.unify(all)
		return strict(t, c.args, func(_ *Env, a []value) value {
			return slices.MaxFunc(a, func(x, y value) int { return direction * t.Compare(x, y) })
		}), err
	}
}

func searchedCase(c *call) (*Expr, error) {
	last := len(c.args) - 1
	for i := 0; i < last; i += 2 {
		if c.args[i].Type.Kind > types.Boolean {
			return nil, errArguments
		}
	}
	t, err := c.unify(func(i int) bool { return i%2 == 1 || i == last })
	return &Expr{Type: t, Eval: func(e *Env, row Row) value {
		for i := 0; i < last; i += 2 {
			if c.args[i].Eval(e, row).True() {
				return c.args[i+1].Eval(e, row)
			}
		}
		return c.args[last].Eval(e, row)
	}}, err
}

func simpleCase(c *call) (*Expr, error) {
	last := len(c.args) - 1
	isResult := func(i int) bool { return i > 0 && i%2 == 0 || i == last }
	compare, err := c.comparator(func(i int) bool { return !isResult(i) })
	if err != nil {
		return nil, err
	}
	t, err := c.unify(isResult)
	return &Expr{Type: t, Eval: func(e *Env, row Row) value {
		subject := c.args[0].Eval(e, row)
		for i := 1; i < last && subject.Valid; i += 2 {
			if v := c.args[i].Eval(e, row); v.Valid && compare(subject, i, v) == 0 {
				return c.args[i+1].Eval(e, row)
			}
		}
		return c.args[last].Eval(e, row)
	}}, err
}

func coalesce(c *call) (*Expr, error) {
	if err := c.checkArgs(".*"); err != nil {
		return nil, err
	}
	t, err := c.unify(all)
	return &Expr{Type: t, Eval: func(e *Env, row Row) (v value) {
		for i := 0; i < len(c.args) && !v.Valid; i++ {
			v = c.args[i].Eval(e, row)
		}
		return v
	}}, err
}

func nullIf(c *call) (*Expr, error) {
	if err := c.checkArgs(".."); err != nil {
		return nil, err
	}
	compare, err := c.comparator(all)
	return &Expr{Type: c.args[0].Type, Eval: func(e *Env, row Row) value {
		a, b := c.args[0].Eval(e, row), c.args[1].Eval(e, row)
		if a.Valid && b.Valid && compare(a, 1, b) == 0 {
			return value{}
		}
		return a
	}}, err
}
