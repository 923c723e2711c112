/*
 * Asks libpfm4 for facts. It is compiled against the library's source, since the public interface
 * hides mask groups and counter constraints.
 *
 *   libpfm_tool list          the core PMUs
 *   libpfm_tool uncore        the uncore PMUs, each with the kernel's name for it
 *   libpfm_tool dump PMU      its events, as the JSON lines of src/catalog/native/libpfm_table.rs
 *   libpfm_tool encode PMU    for each name on stdin, "config config1" or "rejected"
 */
#include "pfmlib_common.c"

#include <assert.h>
#include <perfmon/pfmlib_perf_event.h>

#include "pfmlib_amd64_priv.h"
#undef sel_usr
#undef sel_os
#undef sel_edge
#undef sel_pc
#undef sel_int
#undef sel_en
#undef sel_inv
#undef sel_cnt_mask
#undef sel_unit_mask
#include "pfmlib_arm_priv.h"
#include "pfmlib_intel_netburst_priv.h"
#include "pfmlib_intel_x86_priv.h"
#include "pfmlib_intel_snbep_unc_priv.h"

/* Each of these prints nothing for a value that is the default. */
static void text(const char *key, const char *value)
{
	if (value)
		printf(",\"%s\":\"%s\"", key, value);
}

static void hex(const char *key, uint64_t value)
{
	if (value)
		printf(",\"%s\":\"0x%" PRIx64 "\"", key, value);
}

static void number(const char *key, unsigned value)
{
	if (value)
		printf(",\"%s\":%u", key, value);
}

static void flag(const char *key, unsigned value)
{
	if (value)
		printf(",\"%s\":true", key);
}

/* Privilege levels are left out: they never reach the config word. */
static void modifiers(const char *key, const pfmlib_attr_desc_t *known, unsigned allowed)
{
	char list[128] = "";

	for (int i = 0; known[i].name; i++) {
		const char *name = known[i].name;

		if (allowed >> i & 1 && (name[1] || !strchr("ukhg", name[0])))
			strcat(strcat(list, " "), name);
	}
	text(key, *list ? list + 1 : NULL);
}

static void start_mask(int *printed, const char *name)
{
	printf("%s{\"name\":\"%s\"", (*printed)++ ? "," : ",\"masks\":[", name);
}

static void dump_intel(const pfmlib_pmu_t *pmu, const intel_x86_entry_t *e)
{
	int offcore = e->flags & INTEL_X86_NHM_OFFCORE, frontend = e->flags & INTEL_X86_FRONTEND;
	unsigned optional = 0;
	int printed = 0;

	assert(!e->modmsk_req && !(e->flags & INTEL_X86_FILT_UMASK));
	hex("config", e->code);
	text("alias", e->equiv);
	hex("counters", e->cntmsk);
	text("register", offcore ? "offcore" : frontend ? "frontend" : NULL);
	modifiers("modifiers", pmu->atdesc, e->modmsk);
	number("groups", e->ngrp);
	flag("one_group_only", e->flags & INTEL_X86_GRP_EXCL);
	flag("edge_needs_threshold", pmu->flags & INTEL_X86_PMU_FL_ECMASK);
	if (pmu->flags & PFMLIB_PMU_FL_RAW_UMASK)
		number("raw_mask_bits", !offcore ? 8 : strncmp(pmu->name, "wsm", 3) ? 38 : 16);
	for (const intel_x86_umask_t *m = e->umasks; m < e->umasks + e->numasks; m++) {
		int no_default = m->uflags & INTEL_X86_GRP_DFL_NONE;

		if (m->umodel && m->umodel != pmu->pmu)
			continue;
		assert(!m->umodmsk_req && !(m->uflags & INTEL_X86_GRP_REQ));
		start_mask(&printed, m->uname);
		hex("bits", offcore || frontend ? m->ucode >> 8 : m->ucode & ~0xffULL);
		text("alias", m->uequiv);
		hex("counters", m->ucntmsk);
		if (m->uflags & INTEL_X86_CODE_OVERRIDE)
			printf(",\"event\":\"0x%" PRIx64 "\"", m->ucode & 0xff);
		number("group", m->grpid);
		flag("default", m->uflags & INTEL_X86_DFL && !no_default);
		flag("alone", m->uflags & INTEL_X86_NCOMBO);
		flag("bars_later_groups", m->uflags & INTEL_X86_EXCL_GRP_GT);
		flag("bars_other_groups", m->uflags & INTEL_X86_EXCL_GRP_BUT_0);
		flag("takes_latency", m->uflags & INTEL_X86_LDLAT);
		flag("takes_bubbles", m->uflags & INTEL_X86_FETHR);
		modifiers("presets", pmu->atdesc, m->modhw);
		printf("}");
		optional |= !!no_default << m->grpid;
	}
	printf(printed ? "]" : "");
	hex("optional_groups", optional);
}

static int is_a(const pfmlib_pmu_t *pmu, int (*encoder)(void *, pfmlib_event_desc_t *))
{
	return pmu->get_event_encoding[PFM_OS_NONE] == encoder;
}

/* The kernel takes a box's two filter registers as the halves of config1. */
static uint64_t filter(const intel_x86_umask_t *m, int shift)
{
	return (uint32_t)(m->ufilters[0] >> shift) | (uint64_t)(uint32_t)(m->ufilters[1] >> shift) << 32;
}

static void dump_intel_uncore(const pfmlib_pmu_t *pmu, const intel_x86_entry_t *e)
{
	const char *bands[] = { "filter_band0", "filter_band1", "filter_band2", "filter_band3" };
	/* Its masks are numbers, so two of them would make a third. */
	int is_occupancy = is_a(pmu, pfm_intel_snbep_unc_get_encoding) &&
			   pmu->flags & INTEL_PMU_FL_UNC_OCC && e->code & 0x80;
	unsigned optional = 0;
	int printed = 0;

	assert(!e->modmsk_req || e->modmsk_req == _SNBEP_UNC_ATTR_FF);
	hex("config", e->code);
	text("alias", e->equiv);
	text("needs", e->modmsk_req ? bands[(e->code - 0xb) & 3] : NULL);
	number("groups", e->numasks ? e->ngrp : 0);
	flag("one_group_only", e->flags & INTEL_X86_GRP_EXCL);
	number("raw_mask_bits", pmu->flags & PFMLIB_PMU_FL_RAW_UMASK ? 8 : 0);
	for (const intel_x86_umask_t *m = e->umasks; m < e->umasks + e->numasks; m++) {
		int no_default = m->uflags & INTEL_X86_GRP_DFL_NONE;

		if (m->umodel && m->umodel != pmu->pmu)
			continue;
		/* These masks have run over into the bits for edges and thresholds. */
		if (strstr(pmu->name, "spr_unc_imc") && m->ucode & 0xffff0000)
			continue;
		assert(!(m->umodmsk_req & ~(_SNBEP_UNC_ATTR_NF | _SNBEP_UNC_ATTR_NF1)));
		start_mask(&printed, m->uname);
		hex("bits", m->ucode & ~0xffULL);
		hex("filter", filter(m, 0));
		hex("clears", filter(m, 32));
		text("alias", m->uequiv);
		text("needs", m->umodmsk_req ? "filter_nid" : NULL);
		number("group", m->grpid & 0xff);
		if (m->uflags & INTEL_X86_GRP_REQ)
			printf(",\"needs_group\":%u", m->grpid >> 8 & 0xff);
		flag("default", m->uflags & INTEL_X86_DFL && !no_default);
		flag("alone", m->uflags & INTEL_X86_NCOMBO || is_occupancy);
		flag("bars_later_groups", m->uflags & INTEL_X86_EXCL_GRP_GT);
		printf("}");
		optional |= !!no_default << (m->grpid & 0xff);
	}
	printf(printed ? "]" : "");
	hex("optional_groups", optional);
}

static int amd_has(const pfmlib_pmu_t *pmu, unsigned flags)
{
	int first = flags >> 8 & 0xff, last = flags >> 16 & 0xff;

	return pmu->pmu_rev >= first && (!last || pmu->pmu_rev <= last);
}

static void dump_amd(const pfmlib_pmu_t *pmu, const amd64_entry_t *e)
{
	unsigned optional = (1u << e->ngrp) - 1;
	int printed = 0;

	hex("config", (e->code & 0xff) | (uint64_t)(e->code >> 8 & 0xf) << 32);
	if (pmu->type == PFM_PMU_TYPE_CORE)
		modifiers("modifiers", pmu->atdesc, e->modmsk);
	number("groups", e->ngrp);
	number("raw_mask_bits", pmu->flags & PFMLIB_PMU_FL_RAW_UMASK ? 8 : 0);
	for (const amd64_umask_t *m = e->umasks; m < e->umasks + e->numasks; m++) {
		if (!amd_has(pmu, m->uflags))
			continue;
		start_mask(&printed, m->uname);
		hex("bits", (m->ucode & 0xff) << 8);
		number("group", m->grpid);
		flag("default", m->uflags & AMD64_FL_DFL);
		flag("alone", m->uflags & AMD64_FL_NCOMBO);
		printf("}");
		if (!(m->uflags & AMD64_FL_OMIT))
			optional &= ~(1u << m->grpid);
	}
	printf(printed ? "]" : "");
	hex("optional_groups", optional);
}

/* The kernel takes the ESCR register in the high half of the config, and the CCCR in the low. */
static void dump_netburst(const netburst_entry_t *e)
{
	netburst_escr_value_t escr = { .val = 0xf };
	netburst_cccr_value_t cccr = { .bits = { .enable = 1, .active_thread = 3 } };
	int printed = 0, has_default = 0;

	escr.bits.event_select = e->perf_code;
	cccr.bits.escr_select = e->escr_select;
	hex("config", escr.val << 32 | cccr.val);
	text("modifiers", "cmpl e thr");
	number("groups", 1);
	for (const netburst_event_mask_t *m = e->event_masks; m->name; m++) {
		escr.val = 0;
		if (m->bit < EVENT_MASK_BITS) {
			escr.bits.event_mask = 1 << m->bit;
		} else {
			escr.bits.tag_enable = 1;
			escr.bits.tag_value = 1 << (m->bit - EVENT_MASK_BITS);
		}
		if (e->perf_code == P4_EVENT_REPLAY_EVENT)
			escr.bits.event_mask &= P4_REPLAY_REAL_MASK;
		start_mask(&printed, m->name);
		hex("bits", escr.val << 32);
		flag("default", m->flags & NETBURST_FL_DFL && !has_default++);
		printf("}");
	}
	printf(printed ? "]" : "");
}

static void dump(pfmlib_pmu_t *pmu)
{
	for (int i = pmu->get_event_first(pmu); i != -1; i = pmu->get_event_next(pmu, i)) {
		const amd64_entry_t *amd = is_a(pmu, pfm_amd64_get_encoding) ? pmu->pe : NULL;
		pfm_event_info_t info = { 0 };

		/* IBS is a sampler with a PMU of its own. */
		if (amd && amd[i].flags & (AMD64_FL_IBSFE | AMD64_FL_IBSOP))
			continue;
		if (!pmu->event_is_valid(pmu, i) || pmu->get_event_info(pmu, i, &info))
			continue;
		printf("{\"name\":\"%s\"", info.name);
		if (amd) {
			dump_amd(pmu, amd + i);
		} else if (pmu->type == PFM_PMU_TYPE_UNCORE && strstr(pmu->name, "_unc")) {
			dump_intel_uncore(pmu, (const intel_x86_entry_t *)pmu->pe + i);
		} else if (is_a(pmu, pfm_intel_x86_get_encoding)) {
			dump_intel(pmu, (const intel_x86_entry_t *)pmu->pe + i);
		} else if (is_a(pmu, pfm_netburst_get_encoding)) {
			dump_netburst((const netburst_entry_t *)pmu->pe + i);
		} else {
			hex("config", ((const arm_entry_t *)pmu->pe)[i].code);
			text("alias", info.equiv);
		}
		printf("}\n");
	}
}

static void encode(const pfmlib_pmu_t *pmu)
{
	char name[4096];

	while (scanf("%4095s", name) == 1) {
		struct perf_event_attr attr = { 0 };
		pfm_perf_encode_arg_t perf = { .attr = &attr };
		uint64_t code = 0;
		pfm_pmu_encode_arg_t bare = { .codes = &code, .count = 1 };
		int error;

		/* For Arm the perf encoder wants the PMU to be in this machine's sysfs. */
		if (is_a(pmu, pfm_arm_get_encoding)) {
			error = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &bare);
			attr.config = code & 0xffff;
		} else {
			error = pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &perf);
		}
		if (error)
			printf("rejected\n");
		else
			printf("0x%" PRIx64 " 0x%" PRIx64 "\n", attr.config, attr.config1);
	}
}

/* The perf encoder wants the PMU to be in this machine's sysfs, so this asks for the registers. */
static void encode_uncore(const pfmlib_pmu_t *pmu)
{
	/* User, kernel, interrupt and enable, which the encoders for servers leave to the kernel. */
	uint64_t control = is_a(pmu, pfm_intel_snbep_unc_get_encoding) ? 0 : 0x53 << 16;
	char name[4096];

	while (scanf("%4095s", name) == 1) {
		uint64_t codes[4] = { 0 };
		pfm_pmu_encode_arg_t bare = { .codes = codes, .count = 4 };

		if (pfm_get_os_event_encoding(name, PFM_PLM0 | PFM_PLM3, PFM_OS_NONE, &bare))
			printf("rejected\n");
		else
			printf("0x%" PRIx64 " 0x%" PRIx64 "\n", codes[0] & ~control, codes[1] | codes[2] << 32);
	}
}

int main(int argc, char **argv)
{
	setenv("LIBPFM_FORCE_PMU", "none", 1);
	if (argc < 2 || pfm_initialize() != PFM_SUCCESS)
		return 2;
	for (int i = 0; i < PFMLIB_NUM_PMUS; i++) {
		pfmlib_pmu_t *pmu = pfmlib_pmus[i];

		if (!strcmp(argv[1], "list") && pmu->type == PFM_PMU_TYPE_CORE)
			puts(pmu->name);
		if (!strcmp(argv[1], "uncore") && pmu->type == PFM_PMU_TYPE_UNCORE)
			printf("%s %s\n", pmu->name, pmu->perf_name);
		if (argc < 3 || strcmp(argv[2], pmu->name))
			continue;
		if (pfmlib_pmu_activate(pmu) != PFM_SUCCESS)
			return 1;
		pfmlib_add_active_pmu(pmu);
		if (!strcmp(argv[1], "dump"))
			dump(pmu);
		else if (pmu->type == PFM_PMU_TYPE_UNCORE)
			encode_uncore(pmu);
		else
			encode(pmu);
		return 0;
	}
	return argc > 2;
}
