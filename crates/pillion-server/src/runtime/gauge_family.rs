//! Gauges whose series come and go, and that only the leader has.
//!
//! Each set has a dozen series. The library's own gauges would keep most of a KiB for each.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use prometheus::Opts;
use prometheus::core::{Collector, Desc, Describer};
use prometheus::proto::{Gauge, LabelPair, Metric, MetricFamily, MetricType};

/// Its labels' values, and its own.
type Series = (Box<[Box<str>]>, usize);

/// One metric, whose series are those of its families.
#[derive(Clone)]
pub(crate) struct Families {
    desc: Desc,
    by_id: Arc<Mutex<HashMap<u64, Box<[Series]>>>>,
}

impl Families {
    pub(crate) fn new(opts: Opts, labels: &[&str]) -> prometheus::Result<Self> {
        let labels = labels.iter().map(ToString::to_string).collect();
        Ok(Self { desc: opts.variable_labels(labels).describe()?, by_id: Arc::default() })
    }

    fn metric(&self, (values, value): &Series) -> Metric {
        let label = |(name, value): (&String, &str)| {
            let mut label = LabelPair::default();
            label.set_name(name.clone());
            label.set_value(value.to_owned());
            label
        };
        let pairs = self.desc.variable_labels.iter().zip(values.iter().map(|value| &**value));
        let mut labels: Vec<_> = pairs.map(label).collect();
        labels.sort();
        let (mut metric, mut gauge) = (Metric::from_label(labels), Gauge::default());
        gauge.set_value(u32::try_from(*value).unwrap_or(u32::MAX).into());
        metric.set_gauge(gauge);
        metric
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<u64, Box<[Series]>>> {
        self.by_id.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector for Families {
    fn desc(&self) -> Vec<&Desc> {
        vec![&self.desc]
    }

    fn collect(&self) -> Vec<MetricFamily> {
        let mut family = MetricFamily::default();
        family.set_name(self.desc.fq_name.clone());
        family.set_help(self.desc.help.clone());
        family.set_field_type(MetricType::GAUGE);
        family.set_metric(self.lock().values().flatten().map(|own| self.metric(own)).collect());
        vec![family]
    }
}

/// Dropping it removes its series.
pub(crate) struct Family<'a> {
    all: &'a Families,
    id: u64,
}

impl<'a> Family<'a> {
    pub(crate) fn new(all: &'a Families) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(0);
        Self { all, id: NEXT_ID.fetch_add(1, Ordering::Relaxed) }
    }

    /// Sets these series, and removes the others that it has set.
    pub(crate) fn show<'v>(&mut self, values: impl Iterator<Item = (Vec<&'v str>, usize)>) {
        let series =
            values.map(|(labels, value)| (labels.iter().map(|own| (*own).into()).collect(), value));
        let series = series.collect();
        self.all.lock().insert(self.id, series);
    }
}

impl Drop for Family<'_> {
    fn drop(&mut self) {
        self.all.lock().remove(&self.id);
    }
}

#[cfg(test)]
mod tests {
    use prometheus::{Registry, TextEncoder, opts};

    use super::*;

    #[test]
    fn a_scrape_shows_the_latest_series_of_each_family_that_is_left() -> prometheus::Result<()> {
        let (registry, all) = (Registry::new(), Families::new(opts!("pods", "Pods."), &["set"])?);
        registry.register(Box::new(all.clone()))?;
        let scrape = || {
            let text = TextEncoder::new().encode_to_string(&registry.gather()).unwrap_or_default();
            text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join(", ")
        };
        let [mut first, mut second] = [&all; 2].map(Family::new);
        first.show([(vec!["a"], 1), (vec!["b"], 2)].into_iter());
        second.show([(vec!["c"], 3)].into_iter());
        assert_eq!(scrape(), r#"pods{set="a"} 1, pods{set="b"} 2, pods{set="c"} 3"#);
        first.show([(vec!["b"], 0)].into_iter());
        drop(second);
        assert_eq!(scrape(), r#"pods{set="b"} 0"#);
        drop(first);
        assert_eq!(scrape(), "");
        Ok(())
    }
}
