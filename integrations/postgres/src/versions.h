// What differs between the major versions of PostgreSQL. Every C file includes this first.
// Only whole steps that a version adds, and `EXPLAIN`'s hooks, stand elsewhere, beside their kin.
#pragma once

#include <postgres.h>
// The others need that one first.
#include <catalog/pg_type.h>
#include <executor/execExpr.h>
#include <executor/nodeAgg.h>
#include <fmgr.h>
#include <utils/guc_tables.h>

#if PG_VERSION_NUM >= 160000
#include <varatt.h>
#define SINCE_16(...) __VA_ARGS__
#else
#define SINCE_16(...)
#endif

#if PG_VERSION_NUM >= 170000
#define SINCE_17(...) __VA_ARGS__
#else
#define SINCE_17(...)
#endif

#if PG_VERSION_NUM >= 180000
#define SINCE_18(...) __VA_ARGS__
#else
#define SINCE_18(...)
#endif

#if PG_VERSION_NUM >= 190000
#define SINCE_19(...) __VA_ARGS__
#else
#define SINCE_19(...)
#endif

// The tuples that an expression can read: the name in its opcodes, and the field of its context.
#define SOURCES(X)            \
    X(INNER, ecxt_innertuple) \
    X(OUTER, ecxt_outertuple) \
    X(SCAN, ecxt_scantuple)   \
    SINCE_18(X(OLD, ecxt_oldtuple) X(NEW, ecxt_newtuple))

// The steps that are left to the server's own code, each with the call that does it. They touch no
// value of another step's that could be in a register.
// clang-format off
#define SERVER_STEPS(X)                                                                     \
    X(WHOLEROW, ExecEvalWholeRowVar(state, op, context))                                    \
    X(FUNCEXPR_FUSAGE, ExecEvalFuncExprFusage(state, op, context))                          \
    X(FUNCEXPR_STRICT_FUSAGE, ExecEvalFuncExprStrictFusage(state, op, context))             \
    X(NULLTEST_ROWISNULL, ExecEvalRowNull(state, op, context))                              \
    X(NULLTEST_ROWISNOTNULL, ExecEvalRowNotNull(state, op, context))                        \
    X(PARAM_EXTERN, ExecEvalParamExtern(state, op, context))                                \
    X(PARAM_CALLBACK, op->d.cparam.paramfunc(state, op, context))                           \
    X(SQLVALUEFUNCTION, ExecEvalSQLValueFunction(state, op))                                \
    X(CURRENTOFEXPR, ExecEvalCurrentOfExpr(state, op))                                      \
    X(NEXTVALUEEXPR, ExecEvalNextValueExpr(state, op))                                      \
    X(ARRAYEXPR, ExecEvalArrayExpr(state, op))                                              \
    X(ARRAYCOERCE, ExecEvalArrayCoerce(state, op, context))                                 \
    X(ROW, ExecEvalRow(state, op))                                                          \
    X(MINMAX, ExecEvalMinMax(state, op))                                                    \
    X(FIELDSELECT, ExecEvalFieldSelect(state, op, context))                                 \
    X(FIELDSTORE_DEFORM, ExecEvalFieldStoreDeForm(state, op, context))                      \
    X(FIELDSTORE_FORM, ExecEvalFieldStoreForm(state, op, context))                          \
    X(SBSREF_OLD, op->d.sbsref.subscriptfunc(state, op, context))                           \
    X(SBSREF_ASSIGN, op->d.sbsref.subscriptfunc(state, op, context))                        \
    X(SBSREF_FETCH, op->d.sbsref.subscriptfunc(state, op, context))                         \
    X(CONVERT_ROWTYPE, ExecEvalConvertRowtype(state, op, context))                          \
    X(HASHED_SCALARARRAYOP, ExecEvalHashedScalarArrayOp(state, op, context))                \
    X(DOMAIN_NOTNULL, ExecEvalConstraintNotNull(state, op))                                 \
    X(DOMAIN_CHECK, ExecEvalConstraintCheck(state, op))                                     \
    X(XMLEXPR, ExecEvalXmlExpr(state, op))                                                  \
    X(GROUPING_FUNC, ExecEvalGroupingFunc(state, op))                                       \
    X(SUBPLAN, ExecEvalSubPlan(state, op, context))                                         \
    X(AGG_ORDERED_TRANS_DATUM, ExecEvalAggOrderedTransDatum(state, op, context))            \
    X(AGG_ORDERED_TRANS_TUPLE, ExecEvalAggOrderedTransTuple(state, op, context))            \
    SINCE_16(X(JSON_CONSTRUCTOR, ExecEvalJsonConstructor(state, op, context))               \
             X(IS_JSON, ExecEvalJsonIsPredicate(state, op)))                                \
    SINCE_17(X(IOCOERCE_SAFE, ExecEvalCoerceViaIOSafe(state, op))                           \
             X(MERGE_SUPPORT_FUNC, ExecEvalMergeSupportFunc(state, op, context)))           \
    SINCE_18(X(PARAM_SET, ExecEvalParamSet(state, op, context)))
// clang-format on

#if PG_VERSION_NUM >= 180000
#define EEOP_DONE EEOP_DONE_RETURN
#define ROW_COMPARISON(op) ((int)(op)->d.rowcompare_final.cmptype)
#else
#define ROW_COMPARISON(op) ((int)(op)->d.rowcompare_final.rctype)
#endif

#if PG_VERSION_NUM < 160000
#define ExecAggCopyTransValue ExecAggTransReparent
#endif

// A step's opcode. Those that only save the interpreter a test or a loop count as the general one.
static inline ExprEvalOp opcode_of(ExprState *state, ExprEvalStep *op) {
    const ExprEvalOp opcode = ExecEvalStepOp(state, op);
#if PG_VERSION_NUM >= 180000
    if (opcode == EEOP_FUNCEXPR_STRICT_1 || opcode == EEOP_FUNCEXPR_STRICT_2)
        return EEOP_FUNCEXPR_STRICT;
    if (opcode == EEOP_AGG_STRICT_INPUT_CHECK_ARGS_1) return EEOP_AGG_STRICT_INPUT_CHECK_ARGS;
#endif
    return opcode;
}

// How a column is stored.
typedef struct Layout {
    int length;
    int alignment;
    bool is_by_value;
} Layout;

static inline int alignment_of(char code) {
    return code == TYPALIGN_CHAR    ? 1
           : code == TYPALIGN_SHORT ? ALIGNOF_SHORT
           : code == TYPALIGN_INT   ? ALIGNOF_INT
                                    : ALIGNOF_DOUBLE;
}

static inline Layout layout_of(TupleDesc tuple, int index) {
#if PG_VERSION_NUM >= 180000
    const CompactAttribute *column = TupleDescCompactAttr(tuple, index);
    return (Layout){column->attlen, column->attalignby, column->attbyval};
#else
    const FormData_pg_attribute *column = TupleDescAttr(tuple, index);
    return (Layout){column->attlen, alignment_of(column->attalign), column->attbyval};
#endif
}

// Tells the server, which may take more of the tuple apart, to go on from the slot's offset.
static inline void resume_from_offset(TupleTableSlot *slot) {
#if PG_VERSION_NUM < 190000
    slot->tts_flags |= TTS_FLAG_SLOW;
#endif
}

static inline const struct config_generic *find_setting(const char *name) {
#if PG_VERSION_NUM >= 160000
    return find_option(name, false, false, ERROR);
#else
    struct config_generic **setting = get_guc_variables();
    while (strcmp((*setting)->name, name) != 0) setting++;
    return *setting;
#endif
}
