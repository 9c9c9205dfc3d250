# Read a start-stop problem as JSON, and write the answers of survival and glmnet. survival_references.py runs this.
suppressMessages({
  library(survival)
  library(glmnet)
})
given <- jsonlite::fromJSON(file("stdin"))
x <- given$X
y <- Surv(given$start, given$time, given$event)
rows <- data.frame(x, known = given$offset)
rows$stratum <- given$strata
model <- function(features) {
  terms <- c(features, "offset(known)", if (!is.null(given$strata)) "strata(stratum)")
  coxph(reformulate(terms, "y"), rows, weights = given$weights, ties = given$ties, robust = FALSE, model = TRUE,
        control = coxph.control(eps = 1e-14, toler.chol = 1e-15, iter.max = 50))
}
fit <- model(paste0("X", seq_len(ncol(x))))
null <- model(NULL)
curves <- lapply(1:4, function(row) {
  summary(survfit(fit, rows[row, ], se.fit = FALSE), times = given$times, extend = TRUE)$surv
})
penalised <- glmnet(x, if (is.null(given$strata)) y else stratifySurv(y, given$strata), family = "cox",
                    weights = given$weights, offset = given$offset, lambda = given$lambdas, cox.ties = given$ties,
                    control = list(thresh = 1e-20, maxit = 1e5, epsnr = 1e-14, mxitnr = 1000))
answer <- list(
  coef = unname(coef(fit)),
  log_likelihood_gain = fit$loglik[2] - null$loglik[1],
  concordance = concordance(fit)$concordance,
  curves = curves,
  glmnet_coef = t(as.matrix(penalised$beta)),
  glmnet_deviance_ratio = penalised$dev.ratio
)
cat(jsonlite::toJSON(answer, digits = I(12), auto_unbox = TRUE))
